"""A request to forget takes effect before any model has read it.

What it seems to mean is held back at once. The extractor then decides, and the rest is restored.
"""

import re
import unicodedata
from collections.abc import Sequence

from langgraph_memory.engine import Engine
from langgraph_memory.scopes import Reach
from langgraph_memory.storage.rows import Row
from langgraph_memory.writing.echoes import content_words
from langgraph_memory.writing.forgetting import find_repeats, forget

HELD = "request:"
"""With the id of the request's turn: the `end_cause` of what is held back."""

_LONGEST_REQUEST = 400
_SUSPECTS = 10
_GUESSES = 2
_POLITE = r"(?:(?:please|actually|oh|ok|okay|and|also|now|just|can you|could you|would you|i want you to)[,\s]+)*"
_REQUEST = re.compile(
    rf"(?:^|[.!?]\s+){_POLITE}forget\s+(?:about\s+)?"
    r"(?:my|that i|where i|(?:what|everything|anything) (?:i (?:said|told you) |you know )?about)\b([^.!?,;\n]+)"
    rf"|(?:^|[.!?]\s+){_POLITE}(?:delete|erase|remove)\s([^.!?\n]+)\sfrom (?:your )?memory"
    r"|(?:^|[。!?、])([^。!?、\n]+?)(?:のこと|について)?[はをも](?:もう|全部|すべて)?(?:忘れて|記憶から(?:消して|削除して))"
    r"(?:ください|下さい|ほしい|欲しい|くれ|おいて|もらえ|いただけ|ね|(?=[。!]|$))",
    re.IGNORECASE,
)
_FILLER = "please now too thanks 私の 僕の さっき 言った 話した"


def topic_to_forget(text: str) -> str | None:
    """What a message plainly asks to have forgotten, in English or Japanese."""
    found = _REQUEST.search(unicodedata.normalize("NFKC", text).strip()) if len(text) <= _LONGEST_REQUEST else None
    return next((group for group in found.groups() if group), None) if found else None


def hold(engine: Engine, exchange: Sequence[Row]) -> None:
    """If the exchange begins with such a request, hold back the exchange and the memories that it seems to mean."""
    request = next((row for row in reversed(exchange) if row.role == "user"), None)
    if request is None or request.state != "current" or request.pending is None:
        return
    if (topic := topic_to_forget(request.text)) is None:
        return
    words = content_words(topic) - content_words(_FILLER)
    own = [row for row in exchange if row.form == "turn" and (row.seq or 0) >= (request.seq or 0)]
    hits = engine.retriever.search(
        Reach(request.scope),
        topic,
        limit=_SUSPECTS,
        where=lambda row: (
            row.space_id == request.space_id and row.form != "summary" and row.id not in {r.id for r in own}
        ),
    )
    suspects = [
        hit.row
        for rank, hit in enumerate(hits)
        # With no extractor to put a wrong guess right, only what has every word of the request is taken.
        if (words and words <= content_words(hit.row.text)) or (engine.turns.consolidating and rank < _GUESSES)
    ]
    repeats = find_repeats(engine.retriever, suspects)
    with engine.ledger.write(str(request.scope.user_id)) as transaction:
        forget(transaction, request.space_id, [row.id for row in suspects], f"{HELD}{request.id}", [*repeats, *own])
        if suspects and engine.turns.consolidating:
            transaction.enqueue("extract", request.space_id, at_once=True)
