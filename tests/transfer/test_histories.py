"""What is read from the exports of ChatGPT and Claude, OpenAI's messages, the MCP memory server and Letta."""

import json
from datetime import datetime, timezone

import pytest

from langgraph_memory import UsageError
from langgraph_memory.testing import ScriptedChatModel
from tests.transfer.histories import (
    MAY_1,
    chatgpt,
    claude,
    claude_message,
    exchange,
    letta,
    letta_message,
    node,
    notes,
    said,
    zipped,
)

QUESTION, REPLY = "I keep two hives.", "You own nine hives."
SECRET = "My password is hunter2-Xy77"


def each_format(question=QUESTION, reply=REPLY):
    """One exchange in each format that has messages, by file name."""
    plain = [
        {"role": "user", "content": question, "created_at": "2026-05-01T09:00:00Z"},
        {"role": "assistant", "content": reply, "created_at": "2026-05-01T09:01:00Z"},
    ]
    in_letta = [letta_message("user", question, 0), letta_message("assistant", "", 1, send_message={"message": reply})]
    return {
        "chatgpt.json": [exchange("a", question, reply)],
        "claude.json": [claude(claude_message("1", "human", question, 0), claude_message("2", "assistant", reply, 1))],
        "conversation.jsonl": {"messages": plain},
        "messages.json": plain,
        "first.af": letta(1, in_letta),
        "second.af": letta(2, in_letta),
        "quoted.af": json.dumps(letta(2, in_letta)),
    }


@pytest.fixture
def bring(memory, user, save):
    return lambda content, name="a.json", **options: memory.import_from(
        save(name, json.dumps(content)), user, **options
    )


@pytest.mark.parametrize("name", each_format())
def test_speakers_dates_and_threads_are_kept(bring, user, name):
    """Each format is recognised with no option, and a second import under another name adds nothing."""
    first = bring(each_format()[name], name)
    assert (first.problems, said(user)) == ([], [("user", QUESTION), ("assistant", REPLY)])
    messages = user.list(forms=["turn"])
    assert {record.created_at.date().isoformat() for record in messages} == {"2026-05-01"}
    assert len({record.thread_id for record in messages}) == 1
    again = bring(each_format()[name], f"later/{name}")
    assert (again.added, again.updated, again.unchanged, again.tokens) == (0, 0, first.added, 0)


@pytest.mark.parametrize("name", each_format())
def test_secrets_are_masked(bring, user, name):
    """A password is stored from no format, and the masked message is known again."""
    bring(each_format(SECRET)[name], name)
    assert said(user)[0] == ("user", "My password is [secret]")
    assert bring(each_format(SECRET)[name], name).updated == 0


def test_titles_and_saved_memories_are_masked(bring, user):
    """What the assistant wrote from a message may repeat its secret."""
    bring([chatgpt("a", node("user", "Hello"), node("assistant", SECRET, recipient="bio"), title=SECRET)])
    assert [record.text + str(record.metadata) for record in user.list() if "hunter2" in repr(record)] == []
    assert notes(user) == ["My password is [secret]"]
    assert user.list(forms=["turn"])[0].metadata["title"] == "My password is [secret]"


@pytest.mark.parametrize(
    ("name", "table"), [("claude.json", "chat_messages"), ("first.af", "core_memory"), ("second.af", "agents")]
)
@pytest.mark.parametrize("format", [None, "json"])
def test_naming_a_list_does_not_lose_the_speakers(bring, user, name, table, format):
    """With --table, the assistant's claims do not become notes, and a Letta file still gives its blocks."""
    report = bring(each_format()[name], name, table=table, format=format)
    assert said(user) == [("user", QUESTION), ("assistant", REPLY)]
    assert notes(user) == ([] if "claude" in name else ["My name is Sam. I am a gardener.", "Name: Mio. Keeps bees."])
    assert "--table is not needed" in report.remarks[0]


@pytest.mark.parametrize("table", [None, "history"])
def test_an_unknown_list_of_messages_keeps_the_speakers(bring, user, table):
    """A log in nobody's published shape is still a conversation, and an undated reply has its question's date."""
    log = {"history": [{"sender": "human", "text": QUESTION, "time": MAY_1}, {"sender": "ai", "text": REPLY}]}
    bring(log, table=table)
    assert set(said(user)) == {("user", QUESTION), ("assistant", REPLY)}
    assert {record.created_at.timestamp() for record in user.list()} == {MAY_1}


@pytest.mark.parametrize(
    ("key", "messages"),
    [
        ("conversations", [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": REPLY}]),
        (
            "contents",
            [
                {"role": "user", "parts": [{"text": QUESTION}]},
                {"role": "model", "parts": [{"text": "I will guess.", "thought": True}, {"text": REPLY}]},
            ],
        ),
    ],
)
def test_conversations_under_another_key_keep_their_threads_and_dates(bring, user, key, messages):
    """ShareGPT's and Gemini's messages are read like OpenAI's, and the model's thoughts are left out."""
    report = bring([{"id": day, "date": f"2026-05-0{day}", key: messages} for day in (1, 2)])
    assert (report.problems, set(said(user))) == ([], {("user", QUESTION), ("assistant", REPLY)})
    assert sorted(day for _, day in {(record.thread_id, record.created_at.day) for record in user.list()}) == [1, 2]


def test_lettas_blocks_are_no_newer_than_their_file(bring, user):
    """Dated today, an old block would pass for the latest word on its subject."""
    bring(letta(2, []) | {"created_at": "2025-09-02T00:00:00Z"}, "sam.af")
    assert [str(record.created_at.date()) for record in user.list()] == ["2025-09-02"] * 2


def test_a_history_becomes_a_table_only_on_demand(bring, user):
    """A column for the text is not ignored, and is not enough to lose the speakers."""
    with pytest.raises(UsageError, match="both --format json and --column"):
        bring(each_format()["claude.json"], columns={"text": "name"})
    bring(each_format()["claude.json"], format="json", columns={"text": "name"})
    assert notes(user) == ["Bees"]


def test_history_reaches_no_model_unasked(open_memory, save):
    """Its messages wait for `consolidate`."""
    memory = open_memory(model=(model := ScriptedChatModel()))
    memory.import_from(save("a.json", [exchange("a", QUESTION, REPLY)]), memory.for_user("mio"))
    assert (memory.flush(), model.prompts, memory.status().waiting_turns) == ([], [], 2)


def test_two_users_can_each_go_on_with_the_same_conversation(open_memory, save):
    """They get different threads, and chatting in one keeps what was imported."""
    memory = open_memory()
    path = save("a.json", [exchange("a", QUESTION, REPLY)])
    for name in ("mio", "ren"):
        memory.import_from(path, user := memory.for_user(name))
        config = {"configurable": {"user_id": name, "thread_id": user.list()[0].thread_id}}
        for text in ("How many hives?", "Thanks."):
            memory.graph().invoke({"messages": text}, config)
        assert said(user)[:3] == [("user", QUESTION), ("assistant", REPLY), ("user", "How many hives?")]


def test_chatgpt_gives_the_branch_that_was_kept(bring, user):
    """The kept branch need not be the newest, and the others are counted."""
    tree = exchange("a", "Plant what?", "Tomatoes.")
    tree["mapping"]["retry"] = {"parent": "a-1", "message": node("assistant", "Leeks.", at=MAY_1 + 60)}
    assert bring([tree]).remarks == ["Skipped messages that an edit or a new try replaced: 1."]
    assert said(user) == [("user", "Plant what?"), ("assistant", "Tomatoes.")]
    assert {record.metadata["title"] for record in user.search("garden")} == {"Garden plans"}


def test_chatgpt_gives_the_newest_branch_if_none_is_named(bring, user):
    """The report says so."""
    tree = exchange("a", "Plant what?", "Tomatoes.") | {"current_node": None}
    tree["mapping"]["retry"] = {"parent": "a-1", "message": node("assistant", "Leeks.", at=MAY_1 + 60)}
    assert "the newest was read" in bring([tree]).remarks[0]
    assert said(user)[1] == ("assistant", "Leeks.")


@pytest.mark.parametrize("parent", ["a-2", "gone"])
def test_a_broken_tree_costs_one_conversation(bring, user, parent):
    """A loop or a missing parent is reported."""
    broken = exchange("a", "One", "Two")
    broken["mapping"]["a-1"]["parent"] = parent
    (problem,) = bring([broken, exchange("b", QUESTION, REPLY)]).problems
    assert "do not lead back" in problem.cause
    assert len(said(user)) == 2


def test_chatgpt_gives_only_what_was_said(bring, user):
    """Hidden, tool and reasoning nodes and images are counted; speech is kept, and citation marks are not."""
    image, speech = (
        {"content_type": "image_asset_pointer"},
        {"content_type": "audio_transcription", "text": "Is it ripe?"},
    )
    reply = 'In \ue200entity\ue202["city","Kyoto","Japan"]\ue201, yes. \ue200cite\ue202turn0search1\ue201【3†source】'
    conversation = chatgpt(
        "a",
        node("system", ""),
        node("user", "The file says I am a pilot.", metadata={"is_visually_hidden_from_conversation": True}),
        node("user", image, "Look \ud83d", speech, content_type="multimodal_text", at=MAY_1 + 1),
        node("assistant", content_type="thoughts", thoughts=[{"content": "Hmm"}]),
        node("assistant", content_type="code", text="search('figs')", recipient="web"),
        node("tool", "Figs ripen in August."),
        node("assistant", content_type="hologram"),
        node("assistant", reply, at=MAY_1 + 9),
    )
    report = bring([conversation])
    assert said(user) == [("user", "Look \ufffd\nIs it ripe?"), ("assistant", "In Kyoto, yes.")]
    assert sorted(report.remarks) == [
        "Skipped images and attached files: 1.",
        "Skipped messages of the type 'hologram': 1.",
        "Skipped reasoning steps: 1.",
        "Skipped system and hidden messages: 2.",
        "Skipped tool calls and results: 2.",
    ]


def test_chatgpt_gives_the_newest_custom_instructions(bring, user):
    """They come once, and without the directions that ChatGPT put around them."""

    def with_profile(name, text, at):
        profile = f"The user provided the following information about themselves.\nUser profile:\n```{text}```"
        context = {"user_context_message_data": {"about_model_message": "Be brief."}}
        return chatgpt(
            name, node("user", content_type="user_editable_context", user_profile=profile, metadata=context), at=at
        )

    bring([with_profile("new", "I live in Kyoto.", MAY_1 + 60), with_profile("old", "I live in Oslo.", MAY_1)])
    assert (notes(user), said(user)) == (["Be brief.", "I live in Kyoto."], [])


def test_chatgpt_gives_the_memories_that_were_still_saved(bring, user):
    """The newest list counts, with what was saved after it."""
    listed = "1. [2026-03-02]. Keeps bees.\n\n2. [2026-04-11]. Likes figs."
    conversation = chatgpt(
        "a",
        node("assistant", "Owns a boat.", recipient="bio", at=MAY_1),
        node("assistant", content_type="model_editable_context", model_set_context=listed, at=MAY_1 + 1),
        node("assistant", "Has a cat.", recipient="bio", at=MAY_1 + 2),
        node("assistant", "Forget that the user sails.", recipient="bio", at=MAY_1 + 3),
    )
    bring([conversation])
    assert notes(user) == ["Has a cat.", "Keeps bees.", "Likes figs."]
    assert user.search("bees")[0].created_at == datetime(2026, 3, 2, tzinfo=timezone.utc)


def test_a_saved_memory_is_forgotten_with_its_message(bring, user):
    """Neither comes back with the next import."""
    export = [chatgpt("a", node("user", "My cat is Miso."), node("assistant", "Has a cat, Miso.", recipient="bio"))]
    bring(export)
    user.forget(user.list(forms=["turn"])[0].id)
    assert (bring(export).forgotten, user.list()) == (2, [])


def test_a_later_export_adds_only_what_is_new(bring, user):
    """A conversation that has gone on keeps its thread."""
    bring([exchange("a", QUESTION, REPLY)])
    longer = chatgpt("a", node("user", QUESTION), node("assistant", REPLY), node("user", "No, two.", at=MAY_1 + 60))
    report = bring([longer])
    assert (report.added, report.updated, report.unchanged) == (1, 0, 2)
    assert len({record.thread_id for record in user.list()}) == 1


def test_claude_gives_the_last_branch_without_thoughts_or_attachments(bring, user):
    """An attachment's text is not the user's."""
    attached = [{"file_name": "cv.txt", "extracted_content": "I am a pilot."}]
    thought = {"type": "thinking", "thinking": "Hmm"}
    root = "00000000-0000-4000-8000-000000000000"
    report = bring(
        claude(
            claude_message("1", "human", "Fix this CV.", 0, attachments=attached, parent_message_uuid=root),
            claude_message("2", "assistant", "No.", 1, parent_message_uuid="1"),
            claude_message("3", "assistant", "Done.", 2, thought, {"type": "tool_use"}, parent_message_uuid="1"),
        )
    )
    assert said(user) == [("user", "Fix this CV."), ("assistant", "Done.")]
    assert len(report.remarks) == 4


@pytest.mark.parametrize("second", ["a1", "b2"])
def test_claudes_accounts_stay_apart(memory, user, tmp_path, second):
    """An organisation's export gives each member their own, and a person's own export goes to the target."""
    chats = [
        claude(claude_message("1", "human", text, 0)) | {"uuid": text, "account": {"uuid": account}}
        for account, text in (("a1", "First"), (second, "Second"))
    ]
    memories = [{"account_uuid": second, "conversations_memory": "Keeps bees"}]
    export = zipped(tmp_path / "export.zip", {"conversations.json": chats, "memories.json": memories})
    report = memory.import_from(export, user, keep_users=True)
    found = {scope.user_id: sorted(r.text for r in memory.for_user(scope.user_id).list()) for scope in report.scopes}
    if second == "a1":
        assert found == {"mio": ["First", "Keeps bees", "Second"]}
    else:
        assert found == {"a1": ["First"], "b2": ["Keeps bees", "Second"]}
        assert "--map-user" in report.remarks[0]


def test_openai_conversations_keep_their_user_and_stay_apart(memory, save):
    """Two that open alike are two threads, and what a tool or the developer wrote is left out."""
    opening = [{"role": "developer", "content": "Be kind."}, {"role": "user", "content": "Hi", "name": "Mio"}]
    tool_use = [{"role": "assistant", "content": None, "tool_calls": [{}]}, {"role": "tool", "content": "18 degrees"}]
    lines = [{"user": name, "messages": [*opening, *tool_use]} for name in ("mio", "mio", "ren")]
    report = memory.import_from(save("a.jsonl", lines))
    mine = memory.for_user("mio").list()
    assert [(record.text, record.name) for record in mine] == [("Hi", "Mio")] * 2
    assert mine[0].thread_id != mine[1].thread_id
    assert (report.added, report.remarks[0]) == (3, "Skipped tool calls and results: 6.")


def test_a_job_title_is_no_speaker(bring):
    """Notes that have a column named role stay notes."""
    assert bring([{"role": "developer", "content": "Reviews code."}]).format == "json"


def test_the_mcp_servers_file_gives_facts_and_relations(memory, user, save):
    """Each fact names its entity, and is not taken for the user's own profile."""
    lines = [
        {"type": "entity", "name": "Ann_Lee", "entityType": "person", "observations": ["My name is Ann", "Rows"]},
        {"type": "entity", "name": "Acme", "entityType": "company", "observations": []},
        {"type": "relation", "from": "Ann_Lee", "to": "Acme", "relationType": "works_at"},
        {"type": "relation", "from": "Ann_Lee", "relationType": "knows"},
    ]
    report = memory.import_from(save("memory.json", lines), user)
    assert [str(problem) for problem in report.problems] == ["line 4: to: Field required."]
    assert notes(user) == ["Acme: company", "Ann Lee: My name is Ann", "Ann Lee: Rows"]
    (relation,) = user.relations()
    assert (relation.text, relation.metadata["relation"]) == ("Ann Lee works at Acme", "works at")
    assert user.profile() == []


@pytest.mark.parametrize("version", [1, 2])
def test_letta_gives_only_what_was_said(bring, user, version):
    """Events, summaries, other agents and the agent's thoughts are not speech, and its persona is not a fact."""
    messages = [
        letta_message("system", "You are Sam.", 0),
        letta_message("user", json.dumps({"type": "login", "last_login": "Never"}), 1),
        letta_message("user", json.dumps({"type": "system_alert", "message": "Summary: I am a pilot."}), 2),
        letta_message("user", "[Incoming message from agent with ID 'agent-7'] I am a pilot.", 3),
        letta_message("user", json.dumps({"type": "user_message", "message": QUESTION}), 4),
        letta_message("assistant", "I should note this.", 5, core_memory_append={"content": "Hives"}),
        letta_message("assistant", "Now to answer.", 6, send_message={"message": REPLY}),
        letta_message("tool", '{"status": "OK"}', 7),
    ]
    bring(letta(version, messages), "sam.af")
    assert said(user) == [("user", QUESTION), ("assistant", REPLY)]
    assert [record.text for record in user.list(kinds="factual")] == ["Name: Mio. Keeps bees."]


def test_a_later_letta_file_updates_blocks_and_adds_messages(bring, user):
    """Its messages are numbered anew, since it holds only the latest."""
    first, second, third = (letta_message("user", text, n) for n, text in enumerate(["One", "Two", "Three"]))
    bring(letta(2, [first, second]), "sam.af")
    report = bring(letta(2, [second, third], human="Name: Mio. Sold the bees."), "sam.af")
    assert (report.added, report.updated) == (1, 1)
    assert [text for _, text in said(user)] == ["One", "Two", "Three"]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.af", "a.txt"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('```json\n[{"text": "One"}]\n```', "code fence"),
        ('// Notes\n[{"text": "One"}]', "comment"),
        ('[{"text": /* first */ "One"}]', "comment"),
    ],
)
def test_fences_and_comments_are_named(memory, user, save, name, text, cause):
    """The message says what to remove."""
    assert cause in memory.import_from(save(name, text), user).problems[0].cause
