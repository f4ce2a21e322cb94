import pytest

from langgraph_memory import NotFoundError
from tests.support.backends import backend  # noqa: F401
from tests.support.extractor import add, change, extractor, facts, say

SCRIPT = {
    "live in Osaka": [add("Lives in Osaka"), add("Owns a bike")],
    "Kyoto": [change("update", "Lives in Osaka", "Lives in Kyoto"), change("delete", "bike")],
}


def described(preview):
    return [(each.event, each.record.text, each.old_text) for each in preview.changes]


def everything(memory):
    return memory.for_user("u").list(), memory.status(), memory.audit()


def test_a_conversation_is_previewed_against_what_is_known(open_memory):
    """The store stays as it was."""
    memory = open_memory(model=extractor(SCRIPT, summary="Homes."))
    say(memory, "I live in Osaka")
    before = everything(memory)
    preview = memory.preview_consolidation(memory.for_user("u").scope, messages=[("user", "I moved to Kyoto")])
    assert described(preview) == [
        ("delete", "Owns a bike", None),
        ("update", "Lives in Kyoto", "Lives in Osaka"),
        ("add", "Homes.", None),
    ]
    assert (preview.usage.calls, preview.failed, everything(memory)) == (1, [], before)


def test_a_stored_thread_is_read_afresh(open_memory):
    """What was drawn from it before is left out, so that new rules can be tried on it."""
    memory = open_memory(model=extractor(SCRIPT, summary=""))
    say(memory, "I live in Osaka")
    scope = memory.for_user("u").scope
    preview = memory.preview_consolidation(scope, thread_id="t")
    assert described(preview) == [("add", "Lives in Osaka", None), ("add", "Owns a bike", None)]
    with pytest.raises(NotFoundError, match="'other'"):
        memory.preview_consolidation(scope, thread_id="other")


def test_waiting_messages_are_previewed_and_go_on_waiting(open_memory):
    """A later call sees what an earlier one found, as in the real run."""
    memory = open_memory(model=extractor(SCRIPT, summary=""), consolidate=False, backlog_per_minute=60_000)
    say(memory, "I live in Osaka")
    say(memory, "I moved to Kyoto", thread="b")
    assert ("update", "Lives in Kyoto", "Lives in Osaka") in described(memory.preview_consolidation())
    assert (facts(memory), memory.status().waiting_turns) == ([], 4)


def test_a_preview_counts_days_in_the_users_zone(open_memory):
    """The extractor is told the same day as in a real run."""
    model = extractor({})
    memory = open_memory(model=model, consolidate=False)
    say(memory, "I keep bees", timezone="Asia/Tokyo")
    message = {"role": "user", "content": "Dentist tomorrow", "created_at": "2026-05-11T23:00:00Z"}
    memory.preview_consolidation(memory.for_user("u").scope, messages=[message])
    assert "2026-05-12 Tue" in model.prompts[0][-1].text
