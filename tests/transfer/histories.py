"""Builds invented exports in the shapes that ChatGPT, Claude and Letta write."""

import json
from zipfile import ZIP_DEFLATED, ZipFile

MAY_1 = 1777593600.0
"""2026-05-01 in Unix time."""


def node(role, *parts, at=None, recipient="all", metadata=None, **content):
    content = {"content_type": "text", **({"parts": list(parts)} if parts else {}), **content}
    author = {"role": role, "name": None, "metadata": {}}
    return {"author": author, "create_time": at, "content": content, "recipient": recipient, "metadata": metadata or {}}


def chatgpt(name, *messages, title="Garden plans", at=MAY_1):
    """A conversation with one branch. Its nodes have the ids NAME-0, which is the empty root, NAME-1 and so on."""
    mapping = {}
    for number, message in enumerate([None, *messages]):
        parent = f"{name}-{number - 1}" if number else None
        mapping[f"{name}-{number}"] = {"id": f"{name}-{number}", "parent": parent, "message": message}
    last = f"{name}-{len(messages)}"
    return {"title": title, "create_time": at, "mapping": mapping, "current_node": last, "conversation_id": name}


def exchange(name, question, reply, at=MAY_1):
    return chatgpt(name, node("user", question, at=at), node("assistant", reply, at=at + 5), at=at)


def claude_message(uuid, sender, text, minute, *blocks, **fields):
    content = [*blocks, {"type": "text", "text": text}]
    at = f"2026-05-01T09:{minute:02}:00.000000Z"
    return {"uuid": uuid, "sender": sender, "text": text, "content": content, "created_at": at, **fields}


def claude(*messages):
    return {"uuid": "c1", "name": "Bees", "created_at": "2026-05-01T09:00:00Z", "chat_messages": list(messages)}


def letta_message(role, text, second, **calls):
    tool_calls = [{"function": {"name": name, "arguments": json.dumps(given)}} for name, given in calls.items()]
    content = [{"type": "text", "text": text}]
    return {"role": role, "content": content, "tool_calls": tool_calls, "created_at": f"2026-05-01T09:00:{second:02}"}


def letta(version, messages, human="Name: Mio. Keeps bees.", agent_type="memgpt_agent"):
    blocks = [{"label": "human", "value": human}, {"label": "persona", "value": "My name is Sam. I am a gardener."}]
    agent = {"name": "sam", "agent_type": agent_type, "description": "A helper", "tags": []}
    if version == 1:
        return {**agent, "core_memory": blocks, "messages": messages, "version": "0.6.47"}
    agent["messages"] = [{**message, "id": f"message-{number}"} for number, message in enumerate(messages)]
    agent["block_ids"] = ["block-0", "block-1"]
    return {"agents": [agent], "blocks": [{**block, "id": f"block-{n}"} for n, block in enumerate(blocks)], "tools": []}


def zipped(path, files, compression=ZIP_DEFLATED):
    with ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str) else json.dumps(content))
    return path


def said(handle):
    """The role and text of each message, oldest first."""
    return [(record.role, record.text) for record in sorted(handle.list(forms=["turn"]), key=lambda r: r.created_at)]


def notes(handle):
    return sorted(record.text for record in handle.list(forms=["note"]))
