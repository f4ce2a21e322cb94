"""What a new user sees first: a few memories, on a local model."""

from statistics import fmean

import pytest

from langgraph_memory.language.terms import count_tokens

ENGLISH = {
    "Where are my hives?": "I keep bees in Tartu.",
    "How much is the apartment?": "Rent went up to 1,450 euros.",
    "What's the cat's name?": "We adopted a kitten called Mochi.",
    "When is the wedding?": "My sister Lena is getting married in June.",
    "Which car is mine?": "I drive a red Mazda.",
    "how do I connect to staging": "The staging database runs on port 5433.",
    "Which instrument do I play?": "I play the cello on Sundays.",
    "report deadline": "The quarterly report is due on the 14th.",
    "Who looks after my teeth?": "My dentist is Dr. Okafor.",
    "Remind me when soccer is": "My son has football practice on Tuesdays.",
    "When was the heating checked?": "The boiler was serviced in March.",
    "What is my degree in?": "I studied geology at Leeds.",
}
JAPANESE = {
    "養蜂はどこでやってる？": "長野でミツバチを飼っています。",
    "レポートの締め切り": "四半期報告書の提出は14日までです。",
    "ペットの名前は？": "もちという子猫を迎えました。",
    "結婚式はいつ？": "妹が六月に結婚します。",
    "楽器は何をやってる？": "日曜日はチェロを弾いています。",
    "かかりつけの歯科は？": "歯医者は岡田先生にかかっています。",
    "飛行機は何時？": "リスボン行きの便は7時40分発です。",
    "子どもの習い事を教えてください": "息子は火曜日にサッカーの練習があります。",
    "部屋代はいくら？": "家賃が12万円に上がりました。",
    "おばあちゃんの誕生日は？": "祖母が十月に九十歳になります。",
    "読みかけの本は？": "いま『細雪』を読んでいます。",
    "専門は何ですか？": "大学では地質学を専攻しました。",
}
LANGUAGES = {
    "english": (ENGLISH, "I'll keep that in mind.", ["what is 17 x 23?", "Who wrote Hamlet?", "Why is the sky blue?"]),
    "japanese": (JAPANESE, "承知しました。", ["水の沸点は何度ですか？", "144の平方根を求めて。", "空はなぜ青い？"]),
}

pytestmark = [pytest.mark.parametrize("language", LANGUAGES), pytest.mark.parametrize("form", ["note", "turn"])]


def fill(memory, language, form, count):
    """A user who has told the first `count` facts, and the question for each."""
    user, (facts, reply, _) = memory.for_user("u"), LANGUAGES[language]
    told = dict(list(facts.items())[:count])
    for at, fact in enumerate(told.values()):
        if form == "note":
            user.add(fact)
        else:
            user.add_messages([("user", fact), ("assistant", reply)], thread_id=f"told {at // 3}")
    memory.flush()
    return user, told


@pytest.mark.parametrize("count", [3, 12])
def test_the_right_memory_or_silence(real, language, form, count):
    """A question in other words brings its fact, mostly as the best hit; an off-topic one next to nothing."""
    user, told = fill(real, language, form, count)
    blocks = {question: user.context(question) for question in told}
    assert [question for question, fact in told.items() if fact not in blocks[question]] == []
    assert fmean(user.search(question)[0].text == fact for question, fact in told.items()) >= 2 / 3
    assert fmean(count_tokens(user.context(request)) for request in LANGUAGES[language][2]) < 40


def test_asking_again_and_again(real, language, form):
    """A question that is stored with its reply in thread after thread never crowds out its answer."""
    user, told = fill(real, language, form, 6)
    for question, fact in list(told.items())[:2]:
        for day in range(70):
            said = [("user", question), ("assistant", f"Sorry, no idea: {question}")]
            at = f"2026-{day // 28 + 1:02}-{day % 28 + 1:02}"
            turns = [{"role": role, "content": text, "created_at": at} for role, text in said]
            user.add_messages(turns, thread_id=f"{question} {day}")
            if day in (0, 2, 9, 69):
                real.flush()
                assert fact in user.context(question, budget=300), (question, day)


def test_a_sweeping_question(real, language, form):
    """A question about the user or the past as a whole brings everything that there is room for."""
    user, told = fill(real, language, form, 12)
    asked = {
        "english": ["What do you know about me?", "Summarise everything I told you"],
        "japanese": ["私について何を知っていますか？", "何を話したっけ？"],
    }
    for question in asked[language]:
        assert [fact for fact in told.values() if fact not in user.context(question)] == [], question
