import asyncio
import json
from datetime import date
from enum import Enum
from typing import Literal

import pytest
from langchain_core.messages import HumanMessage
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from langgraph_memory import UsageError
from langgraph_memory.testing import ScriptedChatModel
from tests.support.backends import backend  # noqa: F401
from tests.support.extractor import add, change, extractor, facts, say, set_field


class Channel(Enum):
    MAIL = "mail"
    PHONE = "phone"


class Address(BaseModel):
    city: str
    postal_code: str = Field(alias="zip")


class Pet(BaseModel):
    name: str
    age: int | None = None


class Customer(BaseModel):
    plan_tier: Literal["free", "pro", "team"] | None = Field(None, alias="planTier", description="What they pay for.")
    seats: int = Field(1, ge=1)
    devices: list[str] = []
    renewal: date | None = None
    channel: Channel | None = None
    address: Address | None = None
    pets: list[Pet] = []
    limits: dict[str, int] = {}


PLANS = {
    "free plan": [set_field("plan_tier", "free")],
    "upgraded": [set_field("plan_tier", "pro")],
    "Pixel": [set_field("devices", ["Pixel"])],
    "iPad": [set_field("devices", ["Pixel", "iPad"])],
}


@pytest.fixture
def script():
    return dict(PLANS)


@pytest.fixture
def memory(open_memory, script):
    return open_memory(model=ScriptedChatModel(), extractor=extractor(script, summary=""), profile_schema=Customer)


def profile(memory, user="u"):
    """The fields that are set."""
    instance = memory.for_user(user).typed_profile()
    return instance and instance.model_dump(exclude_unset=True)


def note(memory, field):
    return memory.for_user("u").list(filter={"profile_field": field})[0]


def test_a_field_keeps_its_sources_and_history(memory):
    """One call a turn does it, and the extractor is shown the current value."""
    user = memory.for_user("u")
    assert user.typed_profile() is None
    say(memory, "I am on the free plan")
    say(memory, "I have upgraded")
    assert asyncio.run(user.atyped_profile()) == Customer(planTier="pro")
    history = [(e.text, user.get(e.sources[0]).text) for e in user.history(note(memory, "plan_tier").id)]
    assert history == [("plan tier: free", "I am on the free plan"), ("plan tier: pro", "I have upgraded")]
    _, second = memory.settings.extractor.prompts
    assert json.loads(second[-1].text)["profile"] == {"plan_tier": "free"}
    assert profile(memory, "other") is None


def test_rules_and_fields_follow_the_fixed_prompt(open_memory):
    """The system message is the same for every user, and begins with the same text for every app."""
    plain, steered = extractor({}), extractor({})
    say(open_memory(model=plain, background=False), "I keep bees")
    memory = open_memory(model=steered, profile_schema=Customer, extraction_instructions="Never keep {health}.")
    say(memory, "I keep goats")
    say(memory, "I keep hens", user="other")
    (system,) = {prompt[0].text for prompt in steered.prompts}
    assert system.startswith(plain.prompts[0][0].text) and system.endswith("Never keep {health}.")
    assert all(words in system for words in ("What they pay for.", '"team"', "address.postal_code", '"format":"date"'))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            [set_field("renewal", "2027-03-01"), set_field("channel", "mail")],
            {"renewal": date(2027, 3, 1), "channel": Channel.MAIL},
        ),
        ([set_field("planTier", "Pro"), set_field("Seats", "3")], {"plan_tier": "pro", "seats": 3}),
        ([set_field("address", {"city": "Graz", "zip": 8010})], {"address": {"city": "Graz", "postal_code": "8010"}}),
        ([set_field("pets", ['{"name": "Rex"}', '{"name": "Bo"}'])], {"pets": [{"name": "Rex"}, {"name": "Bo"}]}),
        (
            [set_field("limits", '{"mail": 5}'), set_field("devices", "Kobo")],
            {"limits": {"mail": 5}, "devices": ["Kobo"]},
        ),
        (json.dumps({"ops": [], "profile": {"plan_tier": "pro", "seats": None}}), {"plan_tier": "pro"}),
        (json.dumps({"profile": {"seats": {"value": 2, "sources": "t1"}}}), {"seats": 2}),
    ],
)
def test_values_are_read_as_a_model_writes_them(memory, script, given, expected):
    """That covers each type of field, aliases, and the other forms of the reply."""
    script["details"] = given
    assert (say(memory, "Here are my details"), profile(memory)) == ([], expected)


def test_an_invalid_value_changes_nothing(memory, script, caplog):
    """The rest of the reply is applied, and the log names the field but not the value."""
    say(memory, "I am on the free plan with a Pixel")
    script["odd"] = [
        *(set_field("plan_tier", "platinum"), set_field("seats", 0), set_field("renewal", "soon")),
        *(set_field("devices", [{"a": 1}]), set_field("pets", [{"age": 3}]), set_field("shoe_size", 44)),
        *(set_field("address.city", "Gr\x00az"), set_field("limits", {"a": 1}, sources=["t2"])),
        *(set_field("channel", "phone"), add("Keeps bees")),
    ]
    script["reworded"] = [change("update", "plan tier", "Is on some plan")]
    assert say(memory, "Something odd") == say(memory, "Something reworded") == []
    assert profile(memory) == {"plan_tier": "free", "devices": ["Pixel"], "channel": Channel.PHONE}
    assert facts(memory) == ["Keeps bees", "channel: phone", "devices: Pixel", "plan tier: free"]
    assert "plan_tier" in caplog.text and "platinum" not in caplog.text


def test_required_fields_are_gathered_until_there_is_an_instance(open_memory):
    """Meanwhile the known ones are kept. An incomplete nested model is left out, and null clears only what may be."""

    class Account(BaseModel):
        name: str
        plan: str
        nickname: str | None
        address: Address | None = None

    script = {
        "Mara": [set_field("name", "Mara"), set_field("address.city", "Graz")],
        "pro": [set_field("plan", "pro")],
        "8010": [set_field("address", {"zip": "8010"})],
        "left": [set_field("address", None), set_field("plan", None)],
    }
    memory = open_memory(model=extractor(script), profile_schema=Account)
    seen = [(say(memory, f"It is {cue}"), profile(memory))[1] for cue in script]
    known = {"name": "Mara", "plan": "pro", "nickname": None}
    assert seen == [None, known, known | {"address": {"city": "Graz", "postal_code": "8010"}}, known]


def test_the_classs_own_validators_decide(open_memory):
    """One that changes a value runs once, and a rule for two fields sees both of a message's changes."""

    class Stay(BaseModel):
        model_config = ConfigDict(strict=True)
        room: str = ""
        first: date
        last: date

        @field_validator("room")
        @classmethod
        def prefixed(cls, room):
            return f"no. {room}"

        @model_validator(mode="after")
        def in_order(self):
            assert self.first <= self.last
            return self

    script = {
        "March": [set_field("room", "7"), set_field("first", "2027-03-01"), set_field("last", "2027-03-05")],
        "April": [set_field("first", "2027-04-01"), set_field("last", "2027-04-05")],
        "May": [set_field("first", "2027-05-01")],
    }
    memory = open_memory(model=extractor(script), profile_schema=Stay)
    for month in script:
        say(memory, f"I come in {month}")
    assert profile(memory) == {"room": "no. 7", "first": date(2027, 4, 1), "last": date(2027, 4, 5)}


def test_each_item_of_a_list_has_its_own_source(memory, script):
    """Adding one outdates no message, the order is the extractor's, and one can be forgotten or ended alone."""
    script |= {"Kobo": [set_field("devices", ["Kobo", "Pixel", "iPad"])], "sold": [set_field("devices", ["iPad"])]}
    user = memory.for_user("u")
    for device in ("Pixel", "iPad", "Kobo"):
        say(memory, f"I got a new {device}", thread=device)
    notes = {each.metadata["value"]: each for each in user.profile()}
    assert (user.get(notes["Pixel"].sources[0]).text, profile(memory)) == (
        "I got a new Pixel",
        {"devices": ["Kobo", "Pixel", "iPad"]},
    )
    assert {message.valid_to for message in user.list(forms=["turn"])} == {None}
    user.forget(notes["Kobo"].id)
    assert profile(memory) == {"devices": ["Pixel", "iPad"]}
    say(memory, "I sold the phone")
    assert profile(memory) == {"devices": ["iPad"]}


def test_values_follow_the_order_in_which_they_were_said(memory, script):
    """Two in one call both enter the history, and an older conversation overrides nothing."""
    script["team"] = [set_field("plan_tier", "team")]
    user = memory.for_user("u")
    said = (("I am on the free plan", "2025-01-01"), ("I have upgraded", "2026-01-01"))
    user.add_messages([{"role": "user", "content": text, "created_at": at} for text, at in said], thread_id="t")
    memory.flush()
    say(memory, "We use the team tier", at="2020-01-01", thread="old")
    assert profile(memory) == {"plan_tier": "pro"}
    assert [event.text for event in user.history(note(memory, "plan_tier").id)] == ["plan tier: free", "plan tier: pro"]


def test_a_large_profile_opens_a_thread_once(memory, script):
    """All of it is shown whatever the question, and is not repeated in the next turn."""
    devices = [f"Sensor model {number}" for number in range(25)]
    script["fleet"] = [set_field("devices", devices)]
    say(memory, "Here is my fleet, and I have upgraded")
    for question in ("What is a haiku?", "And a tanka?"):
        memory.graph().invoke({"messages": question}, {"configurable": {"user_id": "u", "thread_id": "new"}})
    for prompt in memory.model.prompts:
        shown = "\n".join(message.text for message in prompt)
        assert {shown.count(f"{line}\n") for line in ("plan tier: pro", *devices)} == {1}


@pytest.mark.parametrize("target", ["note", "message"])
def test_forgetting_and_restoring_reach_a_field(memory, target):
    """It goes by its own id or by its message's, and other fields stay."""
    user = memory.for_user("u")
    say(memory, "I have upgraded")
    say(memory, "I use a Pixel", thread="b")
    plan = note(memory, "plan_tier")
    id_ = plan.id if target == "note" else plan.sources[0]
    user.forget(id_)
    assert profile(memory) == {"devices": ["Pixel"]} and "pro" not in user.context("What is my plan tier?")
    user.restore(id_)
    assert profile(memory) == {"plan_tier": "pro", "devices": ["Pixel"]}


@pytest.mark.parametrize("in_graph", [True, False])
def test_a_request_in_chat_forgets_a_field_until_it_is_said_again(memory, script, in_graph):
    """An old conversation that is read afterwards does not bring it back."""
    script["Forget"] = [change("forget", "plan tier:")]
    say(memory, "I have upgraded")
    if in_graph:
        memory.graph().invoke(
            {"messages": "Forget my plan tier."}, {"configurable": {"user_id": "u", "thread_id": "b"}}
        )
    else:
        say(memory, "Forget my plan tier.", thread="b")
    assert profile(memory) is None
    say(memory, "I am on the free plan", at="2020-01-01", thread="old")
    assert profile(memory) is None
    say(memory, "As you know, I upgraded last year", thread="c")
    assert profile(memory) == {"plan_tier": "pro"}


def test_a_branch_that_is_left_takes_its_values_along(memory):
    """The earlier value holds again, and the item that was added goes."""
    graph, config = memory.graph(), {"configurable": {"user_id": "u", "thread_id": "t"}}
    graph.invoke({"messages": "I am on the free plan with a Pixel"}, config)
    memory.flush()
    fork = graph.get_state(config).config["configurable"]
    graph.invoke({"messages": "I upgraded and got an iPad"}, config)
    memory.flush()
    assert profile(memory) == {"plan_tier": "pro", "devices": ["Pixel", "iPad"]}
    graph.invoke({"messages": [HumanMessage("What is a haiku?")]}, {"configurable": {**fork, "user_id": "u"}})
    memory.flush()
    assert profile(memory) == {"plan_tier": "free", "devices": ["Pixel"]}


def test_export_import_and_erase_reach_the_profile(memory, script, tmp_path):
    """An imported field goes on changing under its id."""
    say(memory, "I am on the free plan with a Pixel")
    memory.export(memory.for_user("u"), tmp_path / "u.jsonl")
    memory.for_user("u").erase()
    assert profile(memory) is None
    memory.import_from(tmp_path / "u.jsonl", memory.for_user("v"))
    assert profile(memory, "v") == {"plan_tier": "free", "devices": ["Pixel"]}
    say(memory, "I have upgraded", user="v", thread="v")
    assert facts(memory, "v") == ["devices: Pixel", "plan tier: pro"]


def test_an_edit_of_a_fields_note_changes_the_field(memory):
    """The typed value never disagrees with the text that a model is shown."""
    say(memory, "I am on the free plan")
    memory.for_user("u").update(note(memory, "plan_tier").id, "plan tier: team")
    assert profile(memory) == {"plan_tier": "team"}


def test_a_changed_class_keeps_the_values_that_still_fit(memory, open_memory, script):
    """The others stay stored, and are read again by a class that they fit."""

    class Later(BaseModel):
        plan_tier: Literal["basic", "plus"] | None = None
        devices: list[str] = []
        channel: list[str] = []
        language: str = "en"

    script["mail"] = [set_field("channel", "mail"), set_field("seats", 4)]
    say(memory, "I am on the free plan with a Pixel, so mail me")
    assert open_memory(profile_schema=Later).for_user("u").typed_profile() == Later(devices=["Pixel"], channel=["mail"])
    assert profile(memory)["plan_tier"] == "free"


@pytest.mark.parametrize("schema", [Customer(), dict, "no_such_module:Customer", BaseModel])
def test_a_schema_that_is_no_class_with_fields_is_refused(open_memory, schema):
    """The error names the setting."""
    with pytest.raises(UsageError, match="profile_schema"):
        open_memory(profile_schema=schema)


def test_a_worker_takes_the_class_from_a_variable(open_memory, monkeypatch):
    """Without a class, `typed_profile` says what to pass."""
    with pytest.raises(UsageError, match="profile_schema"):
        open_memory().for_user("u").typed_profile()
    monkeypatch.setenv("LANGGRAPH_MEMORY_PROFILE_SCHEMA", f"{__name__}:Customer")
    assert open_memory().settings.profile_schema is Customer
