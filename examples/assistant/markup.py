"""Renders a model's Markdown as HTML that is safe to put into the page."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

# A model can be talked into writing anything. So raw HTML stays text, and an image is only a link, because loading its
# address would send whatever is in it to another server. The parser itself refuses links such as "javascript:".
MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")
BOLD_BESIDE_PUNCTUATION = re.compile(r"\*\*([「『（【][^*]+|[^*]+[」』）】。、：！？])\*\*")
"""CommonMark leaves the stars in 「**『そば』**です」, since no space stands beside them."""


def to_html(markdown: str) -> str:
    return str(MARKDOWN.render(markdown))


def _link(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    tokens[index].attrs |= {"target": "_blank", "rel": "noreferrer", "title": tokens[index].attrs["href"]}
    return str(renderer.renderToken(tokens, index, options, env))


def _cell(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    """The page's content policy allows no `style` attribute, so a cell is aligned by a class."""
    if style := tokens[index].attrs.pop("style", None):
        tokens[index].attrs["class"] = str(style).removeprefix("text-align:")
    return str(renderer.renderToken(tokens, index, options, env))


def _text(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    return BOLD_BESIDE_PUNCTUATION.sub(r"<strong>\1</strong>", escape(tokens[index].content))


for name, rule in {"link_open": _link, "th_open": _cell, "td_open": _cell, "text": _text}.items():
    MARKDOWN.add_render_rule(name, rule)
