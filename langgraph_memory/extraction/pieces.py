"""Cuts a user's long message into pieces for the extractor, and keeps track of how far it has been read.

The place is kept in the message's metadata, and is written in the transaction that saves a piece's facts. After a
crash, reading goes on from there.
"""

from typing import NamedTuple

import orjson

from langgraph_memory.language.terms import PASSAGE, QUARTERS_PER_TOKEN, count_tokens, split_passages
from langgraph_memory.storage.rows import Row

PIECE_TOKENS = 2000
_PIECE_LENGTH = PIECE_TOKENS * QUARTERS_PER_TOKEN
"""No piece has more characters than this."""
_PASSAGES_PER_PIECE = _PIECE_LENGTH // PASSAGE
_PLACE = "extracted_to"
"""In the metadata of a message that is partly read: its revision, and where its next piece starts."""


class Piece(NamedTuple):
    """The part of a message that one call reads. For most messages, it is all of the text."""

    text: str
    already_read: str = ""
    next_start: int | None = None
    """Where the next piece starts, or `None` if this is the last."""


def place_in(message: Row) -> int:
    """Where the unread part of a message starts. An edited message is read from its beginning."""
    match orjson.loads(message.metadata).get(_PLACE):
        case [message.revision, int(start)] if start > 0:
            return start
    return 0


def metadata_with_place(message: Row, next_start: int | None) -> str:
    metadata = {key: value for key, value in orjson.loads(message.metadata).items() if key != _PLACE}
    if next_start is not None:
        metadata[_PLACE] = [message.revision, next_start]
    return orjson.dumps(metadata).decode()


def next_piece(text: str, start: int) -> Piece:
    """The piece that begins at `start`. Pieces overlap by one passage, so that no statement is cut in two."""
    ahead = text[start : start + _PIECE_LENGTH + 1]
    passages = split_passages(ahead)[:_PASSAGES_PER_PIECE] if count_tokens(ahead) > PIECE_TOKENS else []
    if not passages:
        return Piece(ahead, text[:start])
    # After a long run of white space there may be a single passage, which must not be read again and again.
    last_start, stop = passages[-1]
    return Piece(ahead[:stop], text[:start], start + (last_start or stop))
