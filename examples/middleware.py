"""Give a `create_agent` agent memory in one line. Run it with: python examples/middleware.py

With GOOGLE_API_KEY set, Gemini answers. With no key, a scripted stand-in does, and the prompt is printed.
"""

from uuid import uuid4

from langchain.agents import create_agent

from langgraph_memory import Memory
from langgraph_memory.testing import ScriptedChatModel

with Memory("./memory") as memory:
    model = memory.model  # or any LangChain chat model that calls tools
    if model is None:
        model = ScriptedChatModel(replies=["(No model is set, so this is a scripted reply.)"])

    agent = create_agent(model, memory.tools(), middleware=[memory.middleware()], checkpointer=memory.checkpointer)

    for message in ["I work at Aoba Systems.", "Where do I work?"]:
        config = {"configurable": {"user_id": "sam", "thread_id": str(uuid4())}}  # a new thread each time
        state = agent.invoke({"messages": message}, config)
        print(f"> {message}\n{state['messages'][-1].text}\n")

    if isinstance(model, ScriptedChatModel):
        print(f"A model would have read:\n{model.prompts[-1][-1].text}")
