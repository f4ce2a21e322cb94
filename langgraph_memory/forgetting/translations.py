"""Finds the replies that repeated a memory in another language, where no word can show it."""

import logging
from collections.abc import Sequence

from langgraph_memory.errors import ModelError
from langgraph_memory.forgetting.echoes import Echoes
from langgraph_memory.language.statements import sentences, written_language
from langgraph_memory.language.terms import PASSAGE
from langgraph_memory.search.probes import Probe
from langgraph_memory.storage.ledger import Reader
from langgraph_memory.storage.links import readers_of
from langgraph_memory.storage.rows import Row

logger = logging.getLogger(__name__)

_MIN_SIMILARITY = 0.55
"""On a scale from 0 for unrelated sentences to 1 for the same one."""
_MAX_SENTENCES = 200
"""How many sentences of replies are embedded for one forgetting, from the newest reply on."""


def translated_replies(reader: Reader, probe: Probe, memories: Sequence[Row]) -> list[Row]:
    """The replies in another language that were shown one of these memories of one space, and that mean the same.

    This calls the embedder, so it runs before the transaction. It finds nothing if the embedder is down.
    """
    statements = [row for row in memories if len(row.text) <= PASSAGE]
    if not statements:
        return []
    languages = {written_language(row.text) for row in statements}
    space_id = statements[0].space_id
    space_ids = (space_id, *readers_of(reader, space_id))
    replies = [reply for id_ in space_ids for reply in Echoes(reader, id_).replies_shown(statements)]
    suspects = [
        (reply, sentence)
        for reply in sorted(replies, key=lambda row: -row.pk)
        if reply.state == "current" and languages != {written_language(reply.text)}
        for sentence in sentences(reply.text)
    ][:_MAX_SENTENCES]
    if not suspects:
        return []
    try:
        compare = probe.comparer()
        if compare is None:
            return []
        similarities = compare([sentence for _, sentence in suspects], [row.text for row in statements])
    except ModelError as error:
        logger.warning("Replies in other languages could not be checked. %s", error)
        return []
    matches = zip(suspects, similarities.max(axis=1), strict=True)
    return list({reply.pk: reply for (reply, _), similarity in matches if similarity >= _MIN_SIMILARITY}.values())
