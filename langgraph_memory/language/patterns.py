"""Small patterns for sentences, scripts and small talk, and the fixed replies that come in several languages."""

import re
from typing import NamedTuple

QUESTION_SENTENCE = re.compile(r"(?<![^.!?。！？\n])[^.!?。！？\n]*(?:[?？]|か。)")
"""Matches each sentence that ends as a question does. Trying only where a sentence begins keeps the time linear."""

_SMALL_TALK = re.compile(
    r"(?:[\W_]|thanks?|thx|you|so|much|a lot|very|great|cool|nice|got it|i see|hi|hello|hey|bye|good|morning|night|lol"
    r"|ありがとう?|どうも|ございま(?:す|した)|なるほど|了解|です|わかりました|分かりました|こんにちは|こんばんは|おはよう)*",
    re.IGNORECASE,
)
_MAX_SMALL_TALK_LENGTH = 60
_ASSENT = re.compile(r"\W*(?:ok|okay|yes|yeah|sure|はい|うん)\b", re.IGNORECASE)
_QUESTION_MARK = re.compile("[?？]|か。")
_OBJECTION = re.compile(r"\b(?:no|not|wrong|incorrect|actually)\b|n['’]t\b|違|ちが|いいえ|ない|ません", re.IGNORECASE)
_KANA = re.compile("[\u3040-\u30ff]")
_HANGUL = re.compile("[\uac00-\ud7af]")
_HAN = re.compile("[\u4e00-\u9fff]")


def is_small_talk(text: str, *, in_reply_to: str = "") -> bool:
    """Whether a message only greets, thanks or agrees. A "yes" to a question is an answer, and so is not small talk."""
    if not _QUESTION_MARK.search(in_reply_to):
        text = _ASSENT.sub("", text, count=1)
    return len(text) < _MAX_SMALL_TALK_LENGTH and bool(_SMALL_TALK.fullmatch(text))


def may_be_objection(text: str) -> bool:
    """Whether a message has a word with which people say that an answer was wrong."""
    return bool(_OBJECTION.search(text))


def no_answer_sentence(question: str) -> str:
    """Say that the stored knowledge has no answer, in the language that the question's script suggests."""
    if _KANA.search(question):
        return "保存されている知識の中には、その答えがありません。"
    if _HANGUL.search(question):
        return "저장된 지식에는 그에 대한 답이 없습니다."
    if _HAN.search(question):
        return "已保存的知识中没有这个问题的答案。"
    return "The stored knowledge has no answer to that."


class NoModelReply(NamedTuple):
    """The sentences of the reply that is given when there is no chat model."""

    no_model: str
    recalled: str
    nothing_recalled: str
    cannot_forget: str
    forget_commands: str


_NO_MODEL_IN_ENGLISH = NoModelReply(
    no_model="No chat model is set, so I cannot answer. Set GOOGLE_API_KEY, or pass Memory(model=...).",
    recalled="This is what I recall:",
    nothing_recalled="I recall nothing about that.",
    cannot_forget="If you asked me to forget something: with no model I cannot tell what, so nothing was forgotten.",
    forget_commands="These are the likeliest memories, each with the command that forgets it:",
)
_NO_MODEL_IN_JAPANESE = NoModelReply(
    no_model=(
        "チャットモデルが未設定のため、回答できません。"
        "GOOGLE_API_KEY を設定するか、Memory(model=...) を指定してください。"
    ),
    recalled="思い出した内容:",
    nothing_recalled="これについて思い出したことはありません。",
    cannot_forget="忘れてほしいというご依頼の場合、モデルがないと対象を判断できないため、何も削除していません。",
    forget_commands="該当しそうな記憶と、それを忘れさせるコマンド:",
)


def no_model_reply(question: str) -> NoModelReply:
    return _NO_MODEL_IN_JAPANESE if _KANA.search(question) else _NO_MODEL_IN_ENGLISH
