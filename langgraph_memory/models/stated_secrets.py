"""Tells "my password is hunter2" from "my password is too short" and from `password = form.password`."""

import re

_PASSWORD = "pass(?:word|wd|phrase|code)|pwd|(?<![a-z])pw|_pass|パスワード|パスコード|パスフレーズ|合言葉|密码"
_PIN = "(?<![a-z])(?:pin(?:[ ]code|[ ]number|コード)?|cv[vc])|暗証番号|セキュリティコード"
_KEY = (
    "(?:api|access|secret|private|account)[ _-]?(?:key|キー)|secret|token|アクセスキー|シークレット(?:キー)?|トークン"
)
CUES = (
    *("pass", "pw", "pin", "cvv", "cvc", "key", "secret", "token"),
    *("パス", "合言葉", "密码", "暗証", "キー", "ーク", "コード"),
)

_CHARACTER = r"[!#-&(-_a-~À-ӿ！＃-＇＊＋－-～]"  # printable, in either width, and not a quotation mark
_LAST_CHARACTER = r"[!#-&*+\-/-9=@-Z^_a-z~À-ӿ＃-＇＊＋－／-９＝＠-ｚ]"  # nor the punctuation that follows a word
_NEXT_CLAUSE = r"(?:and|but|so|if|please|thanks|btw|by[ ]the[ ]way)\b"

NAME_THEN_VALUE = re.compile(
    rf"""(?:(?P<password>{_PASSWORD})|(?P<pin>{_PIN})|{_KEY})
    (?: (?P<assigned>["'`*]{{0,2}}[ \t]{{0,8}}(?:=>|:=|[:=：＝])(?:\*\*[ ])?)
      | (?:[ ](?:for|to|of|on|at)(?:[ ][\w.@'-]{{1,40}}){{1,4}}?)?(?P<said>[ ](?:is|was)|['’]s)(?:[ ]now)?(?::\s?|[ ])
      | (?P<said_in_cjk>[ ]?[はが是][、：:]?\s?)
      | [ ](?:(?:to|as)[ ])? | を )
    [ \t\u3000]{{0,8}}
    (?P<quote>["'`“‘「『])?
    (?P<value>(?(quote)[^\n"'`”’」』]{{3,200}}(?=["'`”’」』])
      |(?: (?(said)[a-z]{{2,20}}(?:[ ](?!{_NEXT_CLAUSE})[a-z]{{2,20}}){{2,7}}(?=[.!]?(?:\n|\Z))|(?!))  # a phrase
         | [ぁ-ゖァ-ヺー]{{2,20}}\d{{2,}}(?=です|だ|[。、\s]|\Z)
         | {_CHARACTER}{{2,}}{_LAST_CHARACTER} )))""",
    re.IGNORECASE | re.VERBOSE,
)
VALUE_THEN_NAME = re.compile(
    rf"(?<!{_CHARACTER})(?P<value>(?!\[){_CHARACTER}{{6,64}})(?: is (?:my|the) password| ?がパスワード)"
)

_PLACEHOLDER = re.compile(
    r"""^(?:\[(?:secret|private|card|email|phone|id|bank|postcode)\b|[<{]|\$[{(]|%[s(])  # a label or a template
    |^(?:\W*|(?:your|\[|\$)\D*|x+)$|x{6}|\*{3}|\.\.\.
    |^[a-z_ .-]*(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:^|[_ .-]|api|secret)key)(?:[_ .-][a-z_ .-]*|hash)?$""",
    re.IGNORECASE | re.VERBOSE,
)
_CODE = re.compile(
    r"""[\w.$]*[(\[]  # a call or a subscript
    |[A-Za-z_]\w*(?:\??\.[A-Za-z_]+)+(?![\w@#$%&*])  # an attribute
    |[a-z_]+(?:\)|[,;]\s*\w+\s?[=:])  # an argument
    |\w+://|\.{0,2}/[a-z]+/  # an address""",
    re.ASCII | re.VERBOSE,
)
_NOT_A_WORD = re.compile(r"\d|[#-&*+@^~＃-＆＊＋＠]|[!=！].|[a-z][A-Z]")
_TECHNICAL = re.compile(r"(?:sha|md|aes|argon|pbkdf|base|utf|[hr]s|oauth)-?\d+[a-z]{0,2}|\d\d?[-+][a-z-]*\d{0,2}", re.I)
_CLAUSE_END = re.compile(rf"[ \t]{{0,8}}(?:[.,;!。、\r\n]|\Z|です|だ)| {_NEXT_CLAUSE}")
_ORDINARY = re.compile(
    r"""[a-z-]+(?:ed|ing|ly|able|ible|less|ous|ive)|an?|the|not?|too|very|so|in|on|at|to|of|for|and|or|but|is|it|my|that
    |this|what|still|also|just|now|only|same|being|been|with|from|than|more|as|by|about|here|there|below|above|always
    |never|(?:in|un)?(?:correct|valid|secure|safe|known|set|sent|clear)|wrong|right|weak|strong|long|short|simple|easy
    |hard|complex|good|bad|fine|okay|old|new|empty|blank|optional|mandatory|necessary|important|different|private|lost
    |stolen|forgotten|hidden|shown|gone|broken|reset|unique|random|temporary|present|plain(?:text)?|enough|ready|due
    |essential|crucial|vital|critical|sufficient|str(?:ing)?|text|bytes|int|bool(?:ean)?|any|none|null|nil|true|false
    |await|async|function|type|value|bcrypt""",
    re.IGNORECASE | re.VERBOSE,
)


def is_placeholder(value: str) -> bool:
    """Whether `value` stands for a secret, as `${TOKEN}` and `your_password` do."""
    return _PLACEHOLDER.search(value[:80]) is not None


def looks_generated(value: str) -> bool:
    """Whether `value` has a run of letters and digits that no person would write as a name."""
    runs = re.findall("[A-Za-z0-9]{8,}", value)
    mixed = (not (run.isalpha() or run.isdigit()) or len(re.findall("[A-Z][a-z]?(?![a-z])", run)) > 5 for run in runs)
    return any(mixed) and not re.search("x{8}|X{8}", value)


def is_chosen(value: str) -> bool:
    """Whether `value` can be taken for a password by its look alone."""
    return len(value) >= 6 and " " not in value and bool(re.search(r"\d", value)) and not _TECHNICAL.fullmatch(value)


def is_secret(match: re.Match[str]) -> bool:
    """Judge a match of `NAME_THEN_VALUE`."""
    value = match["value"].removeprefix("**").removesuffix("**")  # Markdown's bold
    stated = match["assigned"] or match["said"] or match["said_in_cjk"]
    if match["pin"]:
        digits = value.rstrip("!")
        return digits.isdecimal() and len(digits) <= 8 and bool(stated or match["pin"] != "pin")
    may_be_code = not match["quote"] and (match["assigned"] or not is_chosen(value))
    if is_placeholder(value) or (may_be_code and _CODE.match(match.string, match.start("value"))):
        return False
    if not match["password"]:
        return len(value) >= 16 and value.isascii() and " " not in value and looks_generated(value)
    return _is_password(value, match) if stated else is_chosen(value)


def _is_password(value: str, match: re.Match[str]) -> bool:
    first, *others = value.split() or [""]
    if _TECHNICAL.fullmatch(value) or _ORDINARY.fullmatch(value.rstrip("!")):
        return False
    if match["quote"]:  # several words after a colon are more often a label or an error message
        return not (others and match["assigned"])
    if others:
        return not any(map(_ORDINARY.fullmatch, others)) and first.lower() not in ("not", "too", "a", "the", "my")
    if "_" in value and not match["assigned"]:
        return True
    return len(value) >= 4 and bool(_NOT_A_WORD.search(value) or _CLAUSE_END.match(match.string, match.end()))
