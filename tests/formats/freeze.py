"""Makes the store that stands for this release's format: `python -m tests.formats.freeze`. Run it once a format."""

import json
import tempfile
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from langgraph_memory import Memory
from langgraph_memory.storage.schema import FORMAT_VERSION
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
from tests.support.extractor import add, change, extractor, say

USER = {"user_id": "aiko@example.com", "tenant_id": "acme", "team_ids": ["eng"]}
THREAD = {"configurable": {**USER, "thread_id": "chat"}}
RECORD_FIELDS = (
    "id",
    "text",
    "kind",
    "form",
    "metadata",
    "created_at",
    "valid_from",
    "valid_to",
    "expires_at",
    "sources",
    "author",
    "role",
)


def fill(memory):
    user, scope = memory.for_user(**USER), {"user": USER["user_id"], "tenant_id": "acme"}
    say(memory, "I live in Osaka", at="2025-01-10", thread="old", **scope)
    say(memory, "I moved to Fukuoka. 上司は佐藤さんです。", at="2026-04-01", thread="new", **scope)
    user.share(user.add("デプロイは火曜日", kind="semantic", metadata={"tags": ["ops"]}).id)
    user.add("Handbook. " + "Leave is booked a week ahead. " * 40 + "The boiler code is BX-7.", kind="semantic")
    user.add("Parking permit 4821", ttl=timedelta(days=36_500))
    user.add_lesson("Deploy the site", "Skipping migrations", worked=False)
    user.forget(user.add("Salary is 85000").id)
    memory.for_user(**USER, agent_id="cook").add("Dislikes coriander")
    plan = {"role": "user", "content": "明日は歯医者です", "created_at": "2026-05-12T08:00+09:00"}
    memory.for_user(**USER, timezone="Asia/Tokyo").add_messages([plan], thread_id="dentist")
    memory.for_tenant("acme").add("Offices close on 29 December")
    memory.store.put(("settings", "ui"), "theme", {"dark": True, "size": 12})
    memory.graph().invoke({"messages": "Where do I live?"}, THREAD)
    memory.for_user(**USER, thread_id="chat").set_plan("1. Pack")
    assert memory.flush() == []


def contents(memory):
    """All that a user can read of the store, as plain data."""
    handles = (memory.for_user(**USER), memory.for_team("eng", tenant_id="acme"), memory.for_tenant("acme"))
    found = {
        "records": [
            {field: getattr(record, field) for field in RECORD_FIELDS}
            | {"history": [*map(asdict, handle.history(record.id))]}
            for handle in handles
            for record in handle.list(nested=True)
        ],
        "items": [[item.namespace, item.key, item.value] for item in memory.store.search(("settings",))],
        "thread": [message.text for message in memory.graph().get_state(THREAD).values["messages"]],
        "audit": [list(entry) for entry in memory.audit(limit=None)],
    }
    return json.loads(json.dumps(found, default=str))


if __name__ == "__main__":
    moved = [change("update", "Osaka", "Lives in Fukuoka"), add("上司は佐藤さん", triple=["佐藤", "manages", "user"])]
    models = {
        "model": ScriptedChatModel(replies=["In Fukuoka."]),
        "extractor": extractor({"in Osaka": [add("Lives in Osaka", core=True)], "to Fukuoka": moved}),
    }
    frozen = Path(__file__).with_name(FORMAT_VERSION)
    with tempfile.TemporaryDirectory() as folder, Memory(folder, embeddings=HashEmbeddings(64), **models) as memory:
        fill(memory)
        expected = json.dumps(contents(memory), ensure_ascii=False, indent=1)
        memory.backup(frozen)
    (frozen / "contents.json").write_text(f"{expected}\n", encoding="utf-8")
