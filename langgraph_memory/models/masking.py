"""Replaces secrets, and personal data if asked, with a label such as `[secret]`.

A rule runs only on text that holds one of its cues, so ordinary chat costs a few substring searches.
Every pattern either starts at the edge of a word or repeats a bounded number of times, which keeps the time linear.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from langgraph_memory.models import stated_secrets


class _Rule(NamedTuple):
    label: str
    cues: tuple[str, ...]
    """Lower-case text, of which a match holds at least one. With none, the cue is three digits in a row."""
    pattern: re.Pattern[str]
    """Its group `value` is what gets masked."""
    confirm: Callable[[re.Match[str]], object] = bool


def _digits(match: re.Match[str]) -> str:
    return "".join(str(int(character)) for character in match["value"] if character.isdecimal())


def _is_card(match: re.Match[str]) -> bool:
    digits = _digits(match)
    if not _ISSUED.fullmatch(digits):
        return False
    doubled = digits[-2::-2].translate(_DOUBLED)
    return sum(map(int, digits[::-2] + doubled)) % 10 == 0  # Luhn's check


def _is_token(match: re.Match[str]) -> bool:
    """After a known prefix, a run that is longer than any word is enough."""
    body = match["value"][3:]
    return stated_secrets.looks_generated(body) or (
        "xxxxxx" not in body.lower() and bool(re.search(r"[^\W_]{24}", body))
    )


def _is_iban(match: re.Match[str]) -> bool:
    code = match["value"].replace(" ", "")
    return len(code) >= 15 and int("".join(str(int(character, 36)) for character in code[4:] + code[:4])) % 97 == 1


_DOUBLED = str.maketrans("0123456789", "0246813579")
_ISSUED = re.compile(r"(?:4|6|35)\d{14,18}|(?:5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}")
_THREE_DIGITS = re.compile(r"\d\d\d")
_DASH = r"\-‐‑–−ー－"
_GAP = rf"[ \xa0\u3000{_DASH}]"
_NUMBER_START, _NUMBER_END = r"(?<![\dA-Za-z_])(?<!\d[.\-])", r"(?![\dA-Za-z_]|[.\-]\d)"

_TOKEN_PREFIXES = (
    *("sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "gsk_", "xai-", "pplx-", "tvly-", "lsv2_"),
    *("AIza", "GOCSPX-", "ya29.", "hf_", "npm_", "pypi-", "dckr_pat_", "shpat_", "dop_v1_", "glpat-"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-"),
)
_TOKEN = "|".join(
    (
        rf"(?:{'|'.join(map(re.escape, _TOKEN_PREFIXES))})[\w-]{{16,}}(?:\.[\w-]{{16,}})*",
        r"A[KS]IA[A-Z0-9]{16}[\w-]*",
        r"SG\.[\w-]{16,}\.[\w-]{16,}",
        r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
    )
)

_SECRETS = (
    _Rule(
        "[private key]",
        ("private key",),
        re.compile(
            r"(?P<value>-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
            r"(?:[^-]*(?:-(?!----)[^-]*)*-----END [A-Z0-9 ]{1,40}-----"
            r"|(?:(?:\s|\\[nr]){1,8}[A-Za-z0-9+/=]{16,})+))"  # a key whose end was cut off
        ),
        lambda match: re.search("[A-Za-z0-9+/]{16}", match["value"]),
    ),
    _Rule(
        "[secret]",
        ("_", "-", "aiza", "akia", "asia", "ya29.", "sg.", "eyj"),
        re.compile(rf"(?<![\w-])(?P<value>{_TOKEN})", re.ASCII),
        _is_token,
    ),
    _Rule(
        "[secret]",
        ("bearer ", "authorization"),
        re.compile(r"(?:bearer|authorization\W{1,4}(?:basic|token)) (?P<value>[\w.~+/-]{16,}=*)", re.ASCII | re.I),
        lambda match: stated_secrets.looks_generated(match["value"]),
    ),
    _Rule(
        "[secret]",
        ("hooks.slack.com", "/api/webhooks/"),
        re.compile(r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/(?P<value>[\w/-]{24,})", re.ASCII),
    ),
    _Rule(
        "[secret]",
        ("://",),
        re.compile(r"://[^\s:/]{0,128}:(?P<value>[!#-&(-.0-~]{1,256})@(?=[\w\[])"),
        lambda match: not stated_secrets.is_placeholder(match["value"]),
    ),
    _Rule("[secret]", stated_secrets.CUES, stated_secrets.NAME_THEN_VALUE, stated_secrets.is_secret),
    _Rule(
        "[secret]",
        ("is my pass", "is the pass", "がパスワード"),
        stated_secrets.VALUE_THEN_NAME,
        lambda match: stated_secrets.is_chosen(match["value"]),
    ),
    _Rule(
        "[card number]",
        (),
        re.compile(
            rf"(?=\d{{4}}){_NUMBER_START}(?P<value>\d{{14,19}}"
            rf"|\d{{4}}(?P<gap>{_GAP})(?:\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{4}}|\d{{6}}(?P=gap)\d{{4,5}})){_NUMBER_END}"
        ),
        _is_card,
    ),
)

_PERSONAL = (
    *_SECRETS,
    _Rule("[email]", ("@",), re.compile(r"(?<![\w.%+-])(?P<value>[\w.%+-]+@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,})", re.A)),
    _Rule(
        "[bank account]",
        (),
        re.compile(r"(?<![A-Za-z0-9])(?P<value>[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[0-9]{1,3})?)(?![A-Z0-9])"),
        _is_iban,
    ),
    _Rule("[id number]", (), re.compile(rf"{_NUMBER_START}(?P<value>\d{{3}}-\d\d-\d{{4}}){_NUMBER_END}")),
    _Rule(
        "[id number]",
        ("マイナンバー", "個人番号"),
        re.compile(rf"(?:マイナンバー|個人番号)\D{{0,8}}(?P<value>\d{{4}}(?:{_GAP}?\d{{4}}){{2}})(?!\d)"),
    ),
    _Rule("[postcode]", ("〒",), re.compile(rf"〒\s?(?P<value>\d{{3}}{_GAP}?\d{{4}})(?!\d)")),
    _Rule(
        "[phone]",
        (),
        re.compile(
            rf"{_NUMBER_START}(?P<value>[+＋]\d(?:[ .(){_DASH}]{{0,2}}\d){{8,14}}"  # international
            rf"|[0０]\d{{1,4}}{_GAP}\d{{1,4}}{_GAP}\d{{3,4}}|[0０]\d{{9,10}}"  # with a trunk prefix, as in Japan
            rf"|(?:1-)?(?:\(\d{{3}}\) ?|\d{{3}}[.-])\d{{3}}[.-]\d{{4}}){_NUMBER_END}"  # North American
        ),
        lambda match: len(_digits(match)) >= 10,
    ),
)


def mask_secrets(text: str) -> str:
    """Mask API keys, tokens, private keys, card numbers, credentials in URLs, and passwords stated as such."""
    return _mask(text, _SECRETS)


def mask_personal(text: str) -> str:
    """Mask secrets, and also e-mail addresses, phone numbers, IBANs, postcodes after 〒 and national id numbers."""
    return _mask(text, _PERSONAL)


def _mask(text: str, rules: tuple[_Rule, ...]) -> str:
    while True:  # masking one thing can lay bare the edge of the next
        masked, holds, has_number = text, text.lower().__contains__, _THREE_DIGITS.search(text)
        for rule in rules:
            if any(map(holds, rule.cues)) if rule.cues else has_number:
                masked = _apply(rule, masked)
        if masked == text:
            return text
        text = masked


def _apply(rule: _Rule, text: str) -> str:
    pieces, copied, position = [], 0, 0
    while match := rule.pattern.search(text, position):
        if rule.confirm(match):
            pieces += [text[copied : match.start("value")], rule.label]
            copied = position = match.end("value")
        else:  # a true match may overlap a false one; looking back only so far keeps the time linear
            position = max(match.start() + 1, match.end() - 64)
    return "".join((*pieces, text[copied:]))
