"""Opens text for reading, and writes files that only their owner can read and that appear whole or not at all."""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from langgraph_memory.errors import UsageError
from langgraph_memory.transfer.archives import ZipMember, explaining_damage

File = Path | ZipMember

# Windows may put a byte-order mark before UTF-8, and its Shift_JIS has further characters such as ① and ㈱.
_WINDOWS_VARIANTS = {"utf-8": "utf-8-sig", "shift_jis": "cp932"}
_ADVICE = "Name its encoding with --encoding: utf-8, cp932 for Shift_JIS, utf-16 for Unicode text, or cp1252."
_CHUNK_CHARACTERS = 2**20
_MAX_NUL_SHARE = 0.05


def open_text(path: File, encoding: str | None) -> TextIO:
    """Open a file for reading, with its line endings left as they are."""
    try:
        name = codecs.lookup(encoding or "utf-8").name
        "".encode(name)  # This refuses a codec that is not for text, such as base64, before a file is open.
    except LookupError as error:
        raise UsageError(f"{encoding!r} is not an encoding. {_ADVICE}") from error
    return io.TextIOWrapper(path.open("rb"), encoding=_WINDOWS_VARIANTS.get(name, name), newline="")


def check_text_file(path: File, encoding: str | None) -> None:
    """Read a file through, so that one in another encoding is refused before any of it is stored."""
    refusal = f"{path.name} is not {encoding or 'UTF-8'} text. {_ADVICE}"
    with explaining_damage(path.name), open_text(path, encoding) as file:
        try:
            while chunk := file.read(_CHUNK_CHARACTERS):
                # UTF-16 with no byte-order mark can be valid UTF-8, but is full of NUL characters.
                if chunk.count("\0") > len(chunk) * _MAX_NUL_SHARE:
                    raise UsageError(refusal)
        except UnicodeError as error:
            raise UsageError(refusal) from error


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Give a temporary path at which to build a file or folder. It replaces the target unless the block raises."""
    with TemporaryDirectory(dir=target.parent, prefix=".export-") as folder:
        draft = Path(folder, "draft")
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rmdir()
        draft.replace(target)


@contextmanager
def create_text(path: Path, *, encoding: str = "utf-8", sync: bool = True) -> Iterator[TextIO]:
    """Create a file that only its owner can read. With `sync`, it has reached the disk when the block ends."""
    path.touch(mode=0o600, exist_ok=False)
    with path.open("w", encoding=encoding, newline="") as file:
        yield file
        if sync:
            file.flush()
            os.fsync(file.fileno())
