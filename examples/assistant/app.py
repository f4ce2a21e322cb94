"""The assistant's web chat. It runs on the inspector's server, which lets only this user's browser in."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from examples.assistant.build import build
from langgraph_memory import Memory
from langgraph_memory.inspector.server import LocalServer

TEAM = "example-team"
HANDBOOK = {
    "expenses": "Expense reports are due on the 25th of each month. Anything over ¥30,000 needs a manager's approval.",
    "meetings": "The team meets on Tuesdays at 10:00. Fridays are kept free of meetings.",
    "leave": "有給休暇は、取得する3営業日前までに申請してください。",
}


def chat_server(memory: Memory, user_id: str, port: int = 0) -> LocalServer:
    team = memory.for_team(TEAM)
    for key, text in HANDBOOK.items():
        if not team.history(key):  # once only, so that an edit survives a restart
            memory.store.put(team.namespace("semantic"), key, {"text": text})
    graph, user = build(memory, memory.checkpointer, memory.store), memory.for_user(user_id)

    def about() -> dict[str, Any]:
        return {"user": user_id, "team": TEAM, "has_model": memory.model is not None}

    async def chat(thread_id: str, text: str) -> AsyncIterator[dict[str, Any]]:
        """One turn, as events: `recalled`, `text`, `tool`, `report`, `remembered` and `error`."""
        try:
            async for part in graph.astream(
                {"messages": [{"role": "user", "content": text}]},
                {"configurable": {"thread_id": thread_id}},
                context={"user_id": user_id, "team_ids": [TEAM]},
                stream_mode=["custom", "messages"],
                version="v2",
            ):
                if part["type"] == "custom":
                    yield part["data"]["langgraph_memory"]
                elif part["type"] == "messages":
                    message, _ = part["data"]
                    if isinstance(message, ToolMessage):
                        yield {"tool": {"name": message.name, "result": message.text}}
                    elif isinstance(message, AIMessage):
                        yield {"text": message.text}
        except Exception as error:
            yield {"error": str(error) or type(error).__name__}

    def learned(turn_ids: set[str]) -> dict[str, Any]:
        """The facts and lessons that were drawn from these turns."""
        # Left alone, the extractor waits to read several turns in one call. This page shows its work at once.
        failures = memory.flush(timeout=30)
        notes = user.list(forms=["note", "relation", "lesson"])
        return {
            "facts": [{"text": note.text, "kind": note.kind} for note in notes if turn_ids.intersection(note.sources)],
            "problems": [failure.error for failure in failures if failure.scope == user.scope.space],
        }

    return LocalServer(Path(__file__).with_name("static"), [about, chat, learned], port=port)
