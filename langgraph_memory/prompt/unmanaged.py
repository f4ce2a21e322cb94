"""The prompt for an agent that manages its own context: its messages as they are, with memories and dates added."""

from langchain_core.messages import BaseMessage, SystemMessage

from langgraph_memory.forgetting.requests import Outcome
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.models.messages import Recipient, role_of, surround, tokens_in
from langgraph_memory.prompt.notices import NOTICES
from langgraph_memory.prompt.references import NO_BLOCK
from langgraph_memory.prompt.thread import ThreadView
from langgraph_memory.prompt.today import date_line, day_to_show
from langgraph_memory.prompt.window import Prompt, as_system, merged_system


def with_memories_only(
    view: ThreadView, system: str | SystemMessage, outcome: Outcome | None, recipient: Recipient
) -> Prompt:
    """`outcome` is what came of the newest question, if it may have been a request to forget."""
    messages: list[BaseMessage] = [merged_system([as_system(system)])]
    blocks, date_tokens = [], 0
    for message in view.messages:
        block = view.block_of(message) if view.mode.shows_memories and role_of(message) == "user" else NO_BLOCK
        notice = NOTICES[outcome.value] if outcome and message is view.question else ""
        date = date_line(day_to_show(view, message)) if role_of(message) == "user" else ""
        messages.append(surround(surround(message, date), block.text, notice))
        date_tokens += count_tokens(date)
        blocks.append(block)
    tokens = {
        "system": tokens_in(messages[0]),
        "summary": 0,
        "memories": sum(block.tokens for block in blocks),
        "plan": 0,
        "messages": sum(map(tokens_in, view.messages)) + date_tokens,
    }
    shown = [item for block in blocks for item in block.shown]
    return Prompt(messages, tokens | {"total": sum(tokens.values())}, shown, recipient)
