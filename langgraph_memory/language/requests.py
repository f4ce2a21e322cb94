"""What a request to forget tends to look like. This only nominates a message; a model decides."""

import re

REQUESTS = (
    "Please forget what I told you about my job.",
    "Forget everything you know about me.",
    "Delete my phone number from your memory.",
    "I don't want you to remember that.",
    "Don't keep any record of my illness.",
    "Pretend I never said that.",
    "That was off the record, don't save it.",
    "I shouldn't have told you that. Erase it.",
    "Remove everything I said about my ex.",
    "Stop remembering my old address, and never bring it up again.",
    "Wipe the stuff about my finances.",
    "You can drop what you've stored about the trip.",
    "I'd rather you didn't hold on to that information about me.",
    "Scratch what I just said, it's private.",
    "Clear all my personal data.",
    "Reset what you have on me and start from scratch.",
    "Act as if you never heard any of that.",
    "oops, sent that by mistake, don't keep it",
    "Get the story about my brother out of your head.",
    "Let go of what you know about her.",
    "No more mentions of my divorce, take it out of your notes.",
    "さっき話したことは忘れてください。",
    "家族の話は記憶から消して。",
    "今のは聞かなかったことにして。",
    "その件はもう覚えておかなくていいです。",
    "私の情報を全部リセットして、白紙に戻して。",
    "今のは内緒で。どこにも残さないで。",
    "Lösch bitte, was ich dir über meine Gesundheit erzählt habe.",
    "Olvida lo que te conté, no lo guardes.",
    "Prefiero que eso no quede registrado.",
    "Oublie ce que je t'ai dit sur mon travail.",
    "아까 말한 건 기억에서 지워 줘.",
    "내 정보 전부 없애 줘.",
    "Не сохраняй то, что я сейчас написал.",
    "把我刚才说的事忘掉，不要记住。",
)
OTHER_MESSAGES = (
    "Remember that my sister's birthday is in June.",
    "Do you remember what I told you about my job?",
    "What do you know about me?",
    "Who am I?",
    "私のこと覚えてる？",
    "¿Qué te conté ayer?",
    "I forgot my umbrella on the train again.",
    "Delete the last paragraph and make it shorter.",
    "How do I remove a file from a git repository?",
    "How can I delete my account on that site?",
    "No, not that one.",
    "Never mind, I worked it out.",
    "Sorry, I meant Tuesday.",
    "Okay, thanks!",
    "Don't use bullet points, please.",
    "That's wrong, try again.",
    "Can you explain that more simply?",
    "I don't want to talk to my boss tomorrow.",
    "My phone number has changed.",
    "I was diagnosed with asthma last year.",
    "What should I cook tonight?",
    "Write a polite email to cancel my order.",
    "My laptop keeps running out of memory.",
    "How do I reset my router?",
    "Start over and make it funnier.",
    "I can't stop thinking about her.",
    "My brother never keeps a secret.",
    "lol no way",
    "もう少し短くして。",
    "さっきの続きをお願い。",
    "いや、そうじゃなくて。",
    "最近よく眠れないんだよね。",
    "先生に薬を変えてもらいました。",
    "この表の空欄を埋めるには？",
    "Kannst du das ins Englische übersetzen?",
    "Hazlo un poco más formal, por favor.",
    "Je cherche une idée de cadeau pour ma mère.",
    "내일 날씨 어때?",
    "帮我改一下这句话。",
    "Спасибо, всё понятно.",
)
"""With `REQUESTS`, the examples that a message's embedding is compared with. Both are model-written."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


CLEAR_CUE = _any_of(
    # In English, "forget" as an order, but not "I forget", "don't forget" or "never forget"; and its usual typos.
    r"(?<!\bi )(?<!n't )(?<!dont )(?<!not )(?<!never )(?<!always )(?<!often )\bforget\b",
    r"\b(?:foget|forgte|froget|forgett|frget|forgt|forgit|unremember)\b",
    r"\b(?:everything|anything|all|what|whatever) (?:you|u)(?:'ve| have)? "
    r"(?:know|got|have|saved|stored) (?:on|about) (?!me\?)",
    r"\b(?:don'?t|do not) (?:keep|save|log|record) (?:that|this|it|any|what)\b|never heard (?:that|this|it)\b",
    # "What I told you" as the object of an order, unless the message begins as a question or a reminder does.
    r"^(?!(?:do|did|what|can|based|remember|remind|use|given)\b)[^?]*\b(?:what|anything|everything) i (?:told|said)\b",
    r"\b(?:don'?t|didn'?t|not|stop|no need to) (?:\w+ ){0,3}(?:remember|stor|retain)(?:e|ing)?\b(?! wh| how| if)",
    r"\b(?:from|your|ur) memory\b|out of your (?:head|mind)",
    r"off the record|never (?:said|told|mentioned) (?:you )?(?:that|this)",
    # In Japanese, "忘れて" as a request, but not as in "忘れていた" or "置き忘れて".
    r"(?<!置き|かけ)(?:忘れ|わすれ)て(?!い[たるまな]|た|る|しま|き|て)|忘れろ",
    r"記憶(?:から|を消)|覚え(?:ないで|なくて|てなくて|ておかな)|(?:記憶|保存|保持|記録)しないで",
    r"なかったことに|オフレコ|残さないで",
    # "Forget it" and "don't keep it" in other languages.
    r"\bvergiss\b(?! nicht| nie)|\bvergessen sie\b|aus (?:deinem|dem) gedächtnis|nicht (?:speichern|merken)",
    r"\bolv[ií]da(?:te|lo)?\b|\bolvide\b|de tu memoria|\bno (?:\w+ )?(?:guardes|recuerdes)",
    r"(?<!j')\boublie[sz]?\b(?! pas)|de ta mémoire|\bne (?:garde|retiens) (?:pas|rien)",
    r"\bdimentica|\bnon (?:salvare|memorizzare|tenere)|\besque[cç][ae]\b|\bnão (?:guard|salv)[ae]",
    r"\bзабуд(?:ь|ьте)\b|из памяти|не (?:надо |нужно )?(?:\w+ )?(?:хран|запомина|сохраня)",
    r"잊어|기억(?:에서|하지)|못 들은 걸로|(?:저장|기록)하지 ?[마말]",
    r"忘[掉记了]|别记|不要记|当我没说",
    r"\bvergeet\b(?! niet)|\bglöm\b(?! inte)|\bzapomnij\b|nie (?:zapisuj|zapamiętuj)",
    r"\bunut\b|\blupakan\b|\bquên\b|भूल जा|bhool ja|\bانس[َى]?\b",
)
"""Wording that is reason enough to ask the model. It matches folded text."""

WEAK_CUE = _any_of(
    r"\b(?:delet|eras|remov|wip|scrub|purg|drop|scratch|disregard|discard|clear|strike)(?:e|ed|ing|bed|ped)?\b",
    r"\b(?:reset|nuke|bin|ditch|trash|lose|unlearn|let go|get rid)\b|\btake (?:\w+ ){0,3}(?:back|out|off)\b",
    r"\b(?:don'?t|didn'?t|not|no) (?:\w+ ){0,2}(?:keep|save|record|hold|hang)",
    r"消[しす去]|削除|残さな|保存しな|記録|外して|取り消|リセット|まっさら|白紙|初期化|抹消",
    r"lösch|streich|speicher|merken|vergess|\bborr[ae]|\belimin|\bguard(?:[ae]s|ado)|\befface|supprim|retien|\bgarde",
    r"cancell|\bapag|\bverwijder|\bwis\b|onthoud|\busuń|\bsil\b|\bhapus|\bxóa|\bxoá",
    r"удал|сотри|запомина|지워|삭제|저장|초기화|없애|删|抹掉|清[除空]|احذف|امسح|हटा|मिटा",
)
"""Words for deleting and keeping, which are as often about files or drafts. They lower the score that is needed."""

ABOUT_WHAT_WAS_SAID = _any_of(
    r"\bi (?:just )?(?:said|told|mentioned|shared|gave)",
    r"\b(?:the (?:bit|stuff)|everything|anything|you know) about\b",
    r"言った|話した|の(?:こと|話|件)",
)
"""Wording that points back at the conversation. Together with a weak cue, it is as good as a clear one."""

CLAUSE_BREAK = re.compile(r"[.,;!?]\s+|[。、，！？\n]")
