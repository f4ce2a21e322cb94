"""The assistant for `langgraph dev`. The server adds the checkpointer and the store."""

from examples.assistant.build import build
from langgraph_memory.studio import shared_memory

graph = build(shared_memory())
