"""A scripted extractor, and short ways to write its replies."""

import json

from langchain_core.messages import AIMessage

from langgraph_memory.testing import ScriptedChatModel


def add(text, **fields):
    return {"op": "add", "text": text, **fields}


def change(op, old, text=None, **fields):
    """An op on whichever memory or message holds the words `old`."""
    return {"op": op, "old": old, "text": text, **fields}


def set_field(field, value, **fields):
    """A change to the typed profile. It stands among a script's ops."""
    return {"field": field, "value": value, **fields}


def extractor(script, summary=None):
    """For each new user message that holds a key of `script`, the extractor gives that key's ops.

    In place of ops, a key may have a raw reply or an exception.
    """

    def reply(prompt):
        asked, ops = json.loads(prompt[-1].content), []
        said = [message for message in asked["messages"] if message["role"] == "user"]
        for message, (cue, answer) in ((message, entry) for message in said for entry in script.items()):
            if cue not in message["text"]:
                continue
            if isinstance(answer, (str, Exception, AIMessage)):
                return answer
            for op in answer:
                known = asked["memories"] + asked["messages"]
                ids = [item["id"] for item in known if "old" in op and op["old"] in item["text"]]
                ops.append({"sources": [message["id"]], "id": next(iter(ids), None), **op})
        so_far = " ".join([asked["summary"], *(message["text"] for message in said)]).strip()
        profile = {"profile": changes} if (changes := [op for op in ops if "field" in op]) else {}
        ops = [op for op in ops if "field" not in op]
        return json.dumps({"ops": ops, **profile, "summary": so_far if summary is None else summary})

    return ScriptedChatModel(replies=reply)


def say(memory, text, *, user="u", thread="t", reply="Noted.", at=None, **scope):
    """Store one exchange and wait for the background work. Returns what failed."""
    messages = [
        {"role": role, "content": said, "created_at": at} for role, said in (("user", text), ("assistant", reply))
    ]
    memory.for_user(user, **scope).add_messages(messages, thread_id=thread)
    return memory.flush()


def facts(memory, user="u", **scope):
    return sorted(record.text for record in memory.for_user(user, **scope).list(forms=["note", "relation"]))
