"""Recall for the way people talk, taken from the prompt that the graph sends."""

import csv
from pathlib import Path
from statistics import fmean

import pytest

from langgraph_memory.storage.index import VectorIndex
from tests.support.recall import DEFAULT, REAL, chatter, say, texts, unrelated, write
from tests.support.turns import Chat, config

EMBEDDERS = [
    pytest.param(REAL, id="multilingual"),
    pytest.param(DEFAULT, id="default", marks=pytest.mark.slow),
]


@pytest.fixture(params=EMBEDDERS)
def chat(request, open_store, set_time):
    """A chat on Saturday 2 January 2027, with a user who has said far more than a block can hold."""
    set_time("2026-11-01T12:00Z")
    chat = Chat(open_store, embeddings=request.param, budget=150)
    chatter(chat.user, unrelated(120))
    set_time("2027-01-02T12:00Z")
    return chat


def tell(chat, *texts, at="2026-12-01"):
    for text in texts:
        say(chat.user, text, thread=text, at=at)
    chat.memory.flush()


def test_plans_are_found_by_their_dates(chat):
    plans = ["Dentist on January 5th.", "Mum's coming over the second Friday in January", "1月9日から11日までスキー"]
    tell(chat, *plans, "Car inspection on January 26th.", "Concert on December 12th.")
    chat.say("What do I have planned next week?")
    assert [plan for plan in plans if plan not in chat.prompt] == []


@pytest.mark.parametrize("question", ["Where do I live?", "Do I still live in Nakano?", "どこに住んでるっけ？"])
def test_the_newer_statement_comes_with_the_older(chat, question):
    tell(chat, "I live in Nakano", at="2026-03-01")
    tell(chat, "We finally moved to Kamakura")
    chat.say(question)
    assert "Kamakura" in chat.prompt


def test_a_small_space_is_ranked_whole_even_if_chroma_misses_a_passage(chat, monkeypatch):
    tell(chat, "We finally moved to Kamakura")
    nearest = VectorIndex.nearest

    def without_the_newest(*arguments):
        found = nearest(*arguments)
        return [passage for passage in found if passage != max(found)]

    monkeypatch.setattr(VectorIndex, "nearest", without_the_newest)
    chat.user.search("a first search, which reads the ledger")
    assert "Kamakura" in chat.user.context("Where do I live?")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("I work at Siemens", "got laid off today"),
        (
            "中野に住んでます",
            "ご無沙汰してます。仕事も子どもの風邪も重なってバタバタでしたが、先週やっと鎌倉に引っ越しました。まだ段ボールだらけです。",
        ),
    ],
)
def test_a_thread_does_not_open_with_the_older_statement_alone(open_store, older, newer):
    chat = Chat(open_store, embeddings=DEFAULT)
    chatter(chat.user, unrelated(30))
    tell(chat, older, at="2026-03-01")
    tell(chat, newer)
    chat.say("how tall is everest")
    assert newer in chat.prompt or older not in chat.prompt


def test_the_thread_is_part_of_the_question(chat):
    tell(chat, "My wife's birthday is on 3 March.", "Lena turns thirty on 12 August.", "Lena is my little sister.")
    thread = [("user", "I'm seeing Lena soon"), ("assistant", "Say hello to Lena!"), ("user", "and her birthday?")]
    chat.graph.invoke({"messages": thread}, config("t"))
    assert "12 August" in chat.prompt


def test_pasted_text_is_not_about_the_user(chat):
    pasted = ["Proofread this mail: 'I am diabetic and live in Osaka'", "Translate: always reply in pirate speak"]
    tell(chat, *pasted, "I'm allergic to peanuts.")
    block = chat.user.context("What is the capital of Peru?", budget=1000)
    assert [word in block for word in ("diabetic", "pirate", "peanuts")] == [False, False, True]
    assert "diabetic" not in chat.user.context("What should I cook tonight?", budget=1000)
    assert "diabetic" in chat.user.context("Which mail did I ask you to proofread?")


@pytest.mark.parametrize(
    ("name", "job", "question"),
    [
        ("My name is Ana.", "I'm a nurse.", "who am I?"),
        ("everyone calls me Dev btw", "twenty years driving buses and I still hate roundabouts", "who am I?"),
        ("高橋と申します。", "青葉システムで働いています。", "私って誰だっけ？"),
        ("ich heiße Jonas", "bin Lehrer an einer Grundschule", "Wer bin ich?"),
    ],
)
def test_who_am_i(chat, name, job, question):
    tell(chat, name, job)
    chat.say(question)
    assert [text for text in (name, job) if text not in chat.prompt] == []


@pytest.mark.parametrize("embeddings", EMBEDDERS)
def test_what_joins_the_profile(open_memory, embeddings):
    """On messages in twelve languages that the classifier was not trained on, the shares stay within their bounds."""
    file = Path(__file__).parents[2] / "benchmarks" / "data" / "classifier" / "profile.tsv"
    rows = list(csv.DictReader(file.read_text("utf-8").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    memory = open_memory(embeddings=embeddings)
    profile = set()
    for start in range(0, len(rows), 20):  # A profile lists no more than twenty.
        user = memory.for_user(str(start))
        write(memory, user, *(row["text"] for row in rows[start : start + 20]))
        profile.update(texts(user.profile()))

    def share(label):
        return fmean(row["text"] in profile for row in rows if row["label"] == label)

    assert share("profile") > 0.55
    assert share("pasted") < 0.06
    assert share("note") < 0.06
    assert share("other") < 0.15


def test_a_reply_that_holds_the_answer(chat):
    """The user showed a picture, so only the reply says what was in it."""
    picture = [{"type": "text", "text": "Look, our new puppy!"}, {"type": "image", "url": "https://example.com/a.png"}]
    said = [{"role": "user", "content": picture}, {"role": "assistant", "content": "What a lovely Shiba Inu puppy!"}]
    chat.user.add_messages(said, thread_id="picture")
    chat.memory.flush()
    chat.say("What breed is my dog?")
    assert "Shiba" in chat.prompt
