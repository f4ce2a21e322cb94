"""Each provider's real SDK asks for structured output, against a fake that enforces that provider's rules."""

import json

import pytest
from jsonschema import validate

from tests.extraction.test_profile import Customer, profile
from tests.support.extractor import add, facts, say
from tests.support.providers import FakeBedrock, FakeClaude, FakeOllama, FakeOpenAI, Stop

pytestmark = pytest.mark.slow  # Each SDK takes a second to import.

UNUSED = dict.fromkeys(["id", "kind", "core", "triple", "dates"])
PETS = {"field": "pets", "value": [{"name": "Rex", "age": 3}], "sources": ["t1"]}


def reply(**fields):
    return {"ops": [add("Keeps bees", sources=["t1"], **fields)], "profile": [PETS], "summary": "Bees."}


@pytest.mark.parametrize("provider", [FakeClaude, FakeBedrock, FakeOpenAI, FakeOllama])
def test_the_provider_accepts_a_schema_that_allows_the_reply(open_memory, provider):
    """One request does it, with a typed profile of every kind of field."""
    answer = reply(**UNUSED) if provider is FakeOpenAI else reply()
    with provider() as fake:
        fake.replies = [json.dumps(answer)]
        memory = open_memory(model=fake.client(), profile_schema=Customer)
        assert (say(memory, "I keep bees, and Rex"), profile(memory)) == ([], {"pets": PETS["value"]})
        (request,) = fake.requests
        validate(answer, fake.schema_in(request))


def test_gemini_accepts_a_schema_that_allows_the_reply(open_memory, gemini):
    """Its own token counts are the ones in the status."""
    gemini.replies = [json.dumps(reply())]
    memory = open_memory(profile_schema=Customer)
    assert (say(memory, "I keep bees, and Rex"), profile(memory)) == ([], {"pets": PETS["value"]})
    (request,) = gemini.requests
    validate(reply(), request.body["generationConfig"]["responseJsonSchema"])
    (usage,) = memory.status().usage_by_user
    assert (usage.input_tokens, usage.output_tokens, usage.estimated_calls) == (11, 7, 0)


@pytest.mark.parametrize("provider", [FakeClaude, FakeBedrock, FakeOpenAI, FakeOllama])
def test_a_model_that_refuses_the_schema_is_asked_without(open_memory, provider):
    """The schema is not sent to it a second time."""
    with provider() as fake:
        fake.takes_schemas, fake.replies = False, [json.dumps(reply())] * 2
        memory = open_memory(model=fake.client())
        assert (say(memory, "I keep bees"), say(memory, "Many bees"), facts(memory)) == ([], [], ["Keeps bees"])
        assert [fake.schema_in(request) is not None for request in fake.requests] == [True, False, False]


@pytest.mark.parametrize(("provider", "marker"), [(FakeClaude, "cache_control"), (FakeBedrock, "cachePoint")])
def test_only_the_fixed_prompt_is_marked_for_the_cache(open_memory, provider, marker):
    """The messages differ in each call, so caching them would only cost more."""
    with provider() as fake:
        say(open_memory(model=fake.client()), "I keep bees")
        assert fake.sent.count(marker) == json.dumps(fake.requests[-1]["system"]).count(marker) == 1


def test_openai_says_that_a_reply_was_cut_off(open_memory):
    """With a schema its SDK raises, and the failure still names the cause."""
    with FakeOpenAI() as fake:
        fake.replies = [Stop("length")]
        (failure,) = say(open_memory(model=fake.client()), "I keep bees")
        assert "cut off" in failure.error
