import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from langgraph_memory import Usage
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.testing import ScriptedChatModel
from tests.support.backends import backend  # noqa: F401
from tests.support.extractor import add, change, extractor, say

ROOT = Path(__file__).parents[2]
COUNTS = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110, "input_token_details": {"cache_read": 60}}
METERED = AIMessage('{"ops": []}', usage_metadata=COUNTS)


def test_calls_and_tokens_are_counted_by_user_and_tenant(open_memory):
    """Another process sees them too."""
    memory = open_memory(model=ScriptedChatModel(replies=[METERED]))
    for number, (tenant, user) in enumerate([("acme", "a"), ("acme", "a"), ("acme", "b"), (None, "a")]):
        say(memory, "I keep bees", user=user, tenant_id=tenant, thread=str(number))
    status = open_memory().status()
    assert status.usage_by_user == [
        Usage(None, "a", 1, 100, 10, 60),
        Usage("acme", "a", 2, 200, 20, 120),
        Usage("acme", "b", 1, 100, 10, 60),
    ]
    assert status.usage_by_tenant == [Usage(None, None, 1, 100, 10, 60), Usage("acme", None, 3, 300, 30, 180)]


def test_failed_calls_count_and_missing_tokens_are_estimated(open_memory):
    """That holds for an error and for an unusable reply."""
    model = ScriptedChatModel(replies=[RuntimeError("down"), "No JSON here", '{"ops": []}'])
    memory = open_memory(model=model)
    say(memory, "I keep bees")
    for _ in range(2):
        memory.retry()
        memory.flush()
    sent = sum(count_tokens(message.text) for prompt in model.prompts for message in prompt)
    assert memory.status().usage_by_user == [Usage(None, "u", 3, sent, 6, 0, estimated_calls=3)]


def test_a_call_about_a_request_to_forget_counts(open_memory):
    """It is made by the same model."""
    model = extractor({"keep bees": [add("Keeps bees")], "Forget": [change("forget", "Keeps bees")]})
    memory = open_memory(model=ScriptedChatModel(), extractor=model)
    say(memory, "I keep bees")
    memory.graph().invoke({"messages": "Forget my hobby."}, {"configurable": {"user_id": "u", "thread_id": "b"}})
    memory.flush()
    assert memory.status().usage_by_user[0].calls == len(model.prompts) > 2


def test_erasure_removes_the_counts_of_a_user_or_a_tenant(open_memory):
    """Erasing one thread does not."""
    memory = open_memory(model=ScriptedChatModel(replies=[METERED]))
    for tenant, user in [(None, "a"), (None, "ab"), ("acme", "c")]:
        say(memory, "I keep bees", user=user, tenant_id=tenant, thread=user)
    memory.for_user("a").erase()
    memory.for_user("ab", thread_id="ab").erase()
    memory.for_tenant("acme").erase()
    assert [usage.user_id for usage in memory.status().usage_by_user] == ["ab"]


def test_a_call_that_outlasts_an_erasure_leaves_no_count(open_memory):
    """The user's id does not come back."""

    def erase_meanwhile(prompt):
        memory.for_user("u").erase()
        return METERED

    memory = open_memory(model=ScriptedChatModel(replies=erase_meanwhile))
    say(memory, "I keep bees")
    assert memory.status().usage_by_user == []


@pytest.mark.slow
def test_the_benchmark_of_answers_runs_against_the_loopback_gemini(gemini, tmp_path):
    """The stand-in answers from the block alone, so one of the two questions is judged right."""

    def stand_in(request):
        if "lite" in request.model:
            return json.dumps({"ops": [add("Her cat is called Miso", sources=["t1"])], "summary": ""})
        if "Do they agree?" in request.text:
            return "YES" if "Right answer: Miso\nGiven answer: Miso" in request.text else "NO"
        return "Miso" if "Miso" in request.text else "Unknown"

    gemini.replies = stand_in
    message = {"id": 1, "thread": 1, "time": "2026-01-05", "role": "user", "name": "Ana", "text": "My cat is Miso."}
    questions = [{"question": "What is Ana's cat called?", "answer": "Miso"}, {"question": "Her job?", "answer": "Vet"}]
    with gzip.open(tmp_path / "tiny.jsonl.gz", "wt") as file:
        json.dump({"messages": [message], "questions": questions}, file)
    command = [sys.executable, ROOT / "benchmarks" / "answers.py", tmp_path]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, check=False
    )
    assert "| tiny | 2 | 50.0 |" in done.stdout, done.stderr
    assert sum("lite" in request.model for request in gemini.chats) == 1
