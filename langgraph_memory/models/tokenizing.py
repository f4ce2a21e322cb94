"""Turns a text into the ids of a local model's tokens.

The `tokenizers` library needs seconds and hundreds of megabytes to load a byte-pair vocabulary as large as the default
model's. So such a tokenizer is converted: the library only cuts a text into characters, and the table of merges is
mapped from disk. The ids are the same.
"""

from __future__ import annotations

import heapq
import json
import shutil
from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_TOKENIZER = "tokenizer.json"
_MERGES_FOLDER = "merges"
_ID_BITS = 32
_GONE = -1
"""The id in the place of a token that has been merged into the one before it."""
_BYTE_TOKENS = {f"<0x{byte:02X}>" for byte in range(256)}
_OTHER_BPE_OPTIONS = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")


class Tokens(NamedTuple):
    """A text as the model reads it. In a pair of texts, a token's type says which of the two it is from."""

    ids: Sequence[int]
    type_ids: Sequence[int]


Tokenize = Callable[[str | tuple[str, str]], Tokens]


def convert_tokenizer(source: Path, folder: Path) -> None:
    """Write the tokenizer of the model in `source` into the converted model's folder."""
    definition = json.loads((source / _TOKENIZER).read_bytes())
    if not _merges_whole_texts(definition):
        shutil.copyfile(source / _TOKENIZER, folder / _TOKENIZER)
        return
    model = definition["model"]
    added = {token["content"]: token["id"] for token in definition["added_tokens"]}
    vocabulary = added | model["vocab"]
    merges = {
        vocabulary[left] << _ID_BITS | vocabulary[right]: (rank, vocabulary[left + right])
        for rank, (left, right) in enumerate(model["merges"])
    }
    pairs = sorted(merges)
    ranks, results = zip(*(merges[pair] for pair in pairs), strict=True)
    (folder / _MERGES_FOLDER).mkdir()
    arrays = {"pairs": pairs, "ranks": ranks, "results": results, "added": [vocabulary[token] for token in added]}
    for name, values in arrays.items():
        np.save(folder / _MERGES_FOLDER / name, np.array(values, np.int64))

    unmerged = added.keys() | _BYTE_TOKENS
    model["vocab"] = {token: id_ for token, id_ in vocabulary.items() if len(token) == 1 or token in unmerged}
    model["merges"] = []
    (folder / _TOKENIZER).write_text(json.dumps(definition), "utf-8")


def _merges_whole_texts(definition: dict[str, Any]) -> bool:
    """Whether this is a byte-pair tokenizer in which only added tokens split a text, and none is put after it."""
    model, splitter = definition["model"], definition.get("pre_tokenizer")
    if model.get("type") != "BPE" or not model.get("byte_fallback") or any(map(model.get, _OTHER_BPE_OPTIONS)):
        return False
    space = {"String": " "}
    replaces_spaces = definition.get("normalizer") == {"type": "Replace", "pattern": space, "content": "▁"}
    never_splits = replaces_spaces and (not splitter or (splitter["type"], splitter.get("pattern")) == ("Split", space))
    added = {token["content"] for token in definition["added_tokens"]}
    *before, last = (definition.get("post_processor") or {}).get("single", [{}])
    has_only_a_prefix = "Sequence" in last and all(part.get("SpecialToken", {}).get("id") in added for part in before)
    has_every_byte = model["vocab"].keys() >= _BYTE_TOKENS
    return never_splits and has_only_a_prefix and has_every_byte and isinstance(model["merges"][0], list)


def load_tokenizer(folder: Path, max_tokens: int) -> Tokenize:
    """Return a function that encodes one text or one pair, cut to `max_tokens`."""
    if not (folder / _MERGES_FOLDER).exists():
        return _library_tokenizer(folder / _TOKENIZER, max_tokens)
    to_characters, merges = _library_tokenizer(folder / _TOKENIZER, None), _Merges(folder / _MERGES_FOLDER)

    def tokenize(text: str | tuple[str, str]) -> Tokens:
        characters = to_characters(text)
        ids = merges.apply(characters.ids)
        kept = [place for place, id_ in enumerate(ids) if id_ != _GONE][:max_tokens]
        return Tokens([ids[place] for place in kept], [characters.type_ids[place] for place in kept])

    return tokenize


def _library_tokenizer(file: Path, max_tokens: int | None) -> Tokenize:
    """`encode_batch` is avoided, because its threads die in a fork."""
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_file(str(file))
    has_new_interface = hasattr(tokenizer, "compile")
    if has_new_interface:
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_tokens) if max_tokens else None
        tokenizer = tokenizer.compile()
    else:  # Python 3.10 needs the older interface, because tokenizers 1.0 has no build for it.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if max_tokens:
            tokenizer.enable_truncation(max_tokens)

    def tokenize(text: str | tuple[str, str]) -> Tokens:
        encoding = tokenizer.encode(text) if has_new_interface or isinstance(text, str) else tokenizer.encode(*text)
        return Tokens(list(map(int, encoding.ids)), list(map(int, encoding.type_ids)))

    return tokenize


class _Merges:
    """A byte-pair table, sorted by pair. Only the parts that are looked at take up RAM."""

    def __init__(self, folder: Path) -> None:
        self._pairs, self._ranks, self._results, added = (
            np.load(folder / f"{name}.npy", mmap_mode="r").data for name in ("pairs", "ranks", "results", "added")
        )
        self._added = frozenset(added)

    def apply(self, characters: Sequence[int]) -> list[int]:
        """Merge neighbours, the lowest rank first and from the left. An added token that stood in the text is kept."""
        ids = list(characters)
        end = len(ids)
        can_merge = [id_ not in self._added for id_ in ids]
        following, preceding = list(range(1, end + 1)), list(range(-1, end))
        # Each entry is a merge's rank, its place, the two ids that it was found for, and its result.
        queue: list[tuple[int, int, int, int, int]] = []

        def look_at(left: int, right: int) -> None:
            if left >= 0 and right < end and can_merge[left] and can_merge[right]:
                pair = ids[left] << _ID_BITS | ids[right]
                found = bisect_left(self._pairs, pair)
                if found < len(self._pairs) and self._pairs[found] == pair:
                    heapq.heappush(queue, (self._ranks[found], left, ids[left], ids[right], self._results[found]))

        for place in range(end):
            look_at(place, place + 1)
        while queue:
            _, left, left_id, right_id, result = heapq.heappop(queue)
            right = following[left]
            if ids[left] != left_id or ids[right] != right_id:  # An earlier merge has taken one of the two.
                continue
            ids[left], ids[right] = result, _GONE
            following[left] = following[right]
            preceding[following[left]] = left
            look_at(preceding[left], left)
            look_at(left, following[left])
        return ids
