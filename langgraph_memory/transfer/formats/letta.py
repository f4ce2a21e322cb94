"""Letta's agent file (.af): memory blocks and messages.

The first version of the format is one agent with its blocks in `core_memory`. The second lists `agents` and `blocks`.
Neither has ids that stay the same between exports, so an agent is known by its name and a message by its content.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import AliasChoices, Field

from langgraph_memory.models.messages import role_named
from langgraph_memory.storage.rows import stable_id
from langgraph_memory.transfer.entries import Entry
from langgraph_memory.transfer.history import (
    ATTACHMENTS,
    REASONING,
    SYSTEM,
    TOOL_USE,
    Conversation,
    HistoryFormat,
    Message,
    Shape,
    Time,
)

_USER_BLOCK = "human"
_SPEAKING_TOOL = "send_message"
_SERVER_EVENTS = ("login", "heartbeat", "system_alert")
_FROM_ANOTHER_AGENT = "[Incoming message from"
_BACKGROUND_AGENTS = ("sleeptime_agent", "voice_sleeptime_agent")
"""These agents talk to nobody. What they get in the user's role is a transcript of another agent."""
_PLAIN_SPEAKING_AGENT = "letta_v1_agent"
"""The text of this agent's message is its reply. For the older ones, text beside a tool call is a private thought."""


class _Block(Shape):
    id: str = ""
    label: str = ""
    value: str = ""
    updated_at: Time = None


class _Function(Shape):
    name: str = ""
    arguments: Any = None


class _ToolCall(Shape):
    function: _Function = _Function()


class _Message(Shape):
    role: str
    content: str | list[Any] = Field("", validation_alias=AliasChoices("content", "text"))
    name: str = ""
    sender_id: str = ""
    created_at: Time = None
    tool_calls: tuple[_ToolCall, ...] = ()


class _Agent(Shape):
    name: str = "agent"
    agent_type: str = ""
    created_at: Time = None
    messages: tuple[_Message, ...] = ()
    core_memory: tuple[_Block, ...] = ()
    memory_blocks: tuple[_Block, ...] = ()
    block_ids: tuple[str, ...] = ()


class _AgentFile(Shape):
    agents: list[_Agent]
    blocks: tuple[_Block, ...] = ()
    files: tuple[Any, ...] = ()
    created_at: Time = None


class Letta(HistoryFormat):
    name = "letta"

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        return record.keys() >= {"core_memory", "messages"} or record.keys() >= {"agents", "blocks"}

    def entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        file = _AgentFile.of(record) if "agents" in record else _AgentFile(agents=[_Agent.of(record)])
        self.skipped[ATTACHMENTS] += len(file.files)
        # A block that several agents share is stored once, with the first of them.
        unclaimed = dict(enumerate(file.blocks))
        names = Counter[str]()
        for agent in file.agents:
            names[agent.name] += 1
            name = agent.name if names[agent.name] == 1 else f"{agent.name} {names[agent.name]}"
            claimed = [
                unclaimed.pop(number) for number, block in list(unclaimed.items()) if block.id in agent.block_ids
            ]
            yield from self._blocks(name, [*agent.core_memory, *agent.memory_blocks, *claimed], file.created_at)
            conversation = Conversation(name, name, agent.created_at or file.created_at)
            yield from self.messages(conversation, self._spoken_messages(agent))
        yield from self._blocks("Letta", list(unclaimed.values()), file.created_at)

    def _blocks(self, agent: str, blocks: list[_Block], exported_at: Time) -> Iterator[Entry]:
        """Only one block is about the user. In the others, "I" is the agent, so they are not stored as facts."""
        labels = Counter[str]()
        for block in blocks:
            labels[block.label] += 1
            yield from self.note(
                [agent, block.label, str(labels[block.label])],
                block.value,
                {"title": f"{block.label} block of {agent}", "label": block.label},
                kind="factual" if block.label == _USER_BLOCK else "semantic",
                at=self.dates.stamp(block.updated_at or exported_at),
            )

    def _spoken_messages(self, agent: _Agent) -> Iterator[Message]:
        if agent.agent_type in _BACKGROUND_AGENTS:
            self.skipped["messages of background agents"] += len(agent.messages)
            return
        messages = agent.messages
        if all(message.created_at for message in messages):
            messages = tuple(sorted(messages, key=lambda message: self.dates.stamp(message.created_at) or 0))
        occurrences = Counter[str]()
        for message in messages:
            text = self._said_in(message, agent)
            if text is not None:
                identity = stable_id(message.role, self.dates.stamp(message.created_at), text)
                occurrences[identity] += 1
                yield Message(
                    f"{identity}/{occurrences[identity]}", message.role, text, message.created_at, message.name
                )

    def _said_in(self, message: _Message, agent: _Agent) -> str | None:
        """What the other side got to read of a message, or `None` if that is nothing."""
        role = role_named(message.role)
        if role == "user":
            return self._user_text(message)
        if role == "assistant":
            return self._reply_text(message, agent)
        self.skipped[TOOL_USE if role == "tool" or message.role == "approval" else SYSTEM] += 1
        return None

    def _user_text(self, message: _Message) -> str | None:
        """The server wraps the user's words in JSON, and sends its own events and summaries in the user's role."""
        text = self.spoken_text(message.content)
        wrapper = _json_object(text)
        if wrapper.get("type") in _SERVER_EVENTS:
            self.skipped[SYSTEM] += 1
            return None
        if wrapper.get("type") == "user_message":
            text = str(wrapper.get("message") or "")
        if message.sender_id.startswith("agent-") or text.startswith(_FROM_ANOTHER_AGENT):
            self.skipped["messages from other agents"] += 1
            return None
        return text

    def _reply_text(self, message: _Message, agent: _Agent) -> str | None:
        text = self.spoken_text(message.content)
        if text and message.tool_calls and agent.agent_type != _PLAIN_SPEAKING_AGENT:
            self.skipped[REASONING] += 1
            text = ""
        texts = [text]
        for call in message.tool_calls:
            sent = _json_object(call.function.arguments).get("message")
            if call.function.name == _SPEAKING_TOOL and sent:
                texts.append(str(sent))
            else:
                self.skipped[TOOL_USE] += 1
        return "\n\n".join(filter(None, texts)) or None


def _json_object(value: Any) -> dict[str, Any]:
    """An object, or the text of one. Anything else gives an empty object."""
    try:
        parsed = orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
