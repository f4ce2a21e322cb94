"""A token count that needs no tokenizer: four characters make a token, and a CJK character or an emoji is one."""

import re

_NARROW = re.compile("[\x00-\u2e7f]+")


def quarters(text: str) -> int:
    """The size of `text` in quarters of a token, which add up without rounding."""
    return len(text) if text.isascii() else len(text) + 3 * len(_NARROW.sub("", text))


def count_tokens(text: str) -> int:
    return -(-quarters(text) // 4)
