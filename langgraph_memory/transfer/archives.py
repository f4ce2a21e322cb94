"""Finds the files of a chat export in a zip or a folder, and unpacks a zip of notes.

A chat export is never unpacked. Its members are read as streams, so their size reaches no disk.
"""

import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Literal, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from langgraph_memory.errors import UsageError

# A large export is split into numbered parts, and a browser puts " (1)" after the name of a second download.
_PART = r"(?:conversations|memories|memory)(?:[-_ ]?\(?\d+\)?)*"
_EXPORT_FILE = re.compile(rf"(?P<folder>(?:.*/)??)(?:{_PART}|memories/[^/]+)\.json", re.IGNORECASE)
_EXPORT_ZIP = re.compile(rf"{_PART}\.zip", re.IGNORECASE)

_NOTE_SUFFIXES = (".md", ".markdown", ".csv")

_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_MAX_COMPRESSION_RATIO = 500
"""Conversations shrink about tenfold, and a file that only repeats itself a thousandfold."""
_HARMLESS_BYTES = 2**24


class ZipMember(NamedTuple):
    """A file inside a zip. It has as much of a `Path` as reading needs."""

    archive: Path
    info: ZipInfo

    @property
    def name(self) -> str:
        return PurePosixPath(self.info.filename).name

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        with ZipFile(self.archive) as archive:  # The member keeps the archive's file open until it is closed itself.
            return archive.open(self.info)


class ChatExport(NamedTuple):
    """The files that hold conversations and memories, and how many others came with them."""

    files: Sequence[Path | ZipMember]
    other_files: int = 0


def find_chat_export(path: Path) -> ChatExport:
    """Look through a zip or a folder. The result has no files if there is no export in it."""
    return _in_folder(path) if path.is_dir() else _in_zip(path)


def member_names(path: Path) -> list[PurePosixPath]:
    with explaining_damage(path.name), ZipFile(path) as archive:
        return [PurePosixPath(name) for name in archive.namelist() if not _is_clutter(name)]


@contextmanager
def unpacked_notes(path: Path, encoding: str | None) -> Iterator[Path]:
    """Give a private temporary folder with the notes of a zip. Attachments are there by name only, as empty files."""
    with TemporaryDirectory(prefix="langgraph-memory-") as temporary:
        folder = Path(temporary).resolve() / path.name
        folder.mkdir()
        _unpack(path, folder, encoding, outermost=path, unpacked=[])
        # Zipping a folder puts its name before every path, and Notion's has a new name in each export.
        contents = list(folder.iterdir())
        yield contents[0] if len(contents) == 1 and contents[0].is_dir() else folder


def _unpack(path: Path, folder: Path, encoding: str | None, *, outermost: Path, unpacked: list[ZipInfo]) -> None:
    """`unpacked` gathers the members of all parts, since together they must fit the size of the `outermost` zip."""
    with explaining_damage(path.name), ZipFile(path) as archive:
        names = {info: _member_name(info, encoding) for info in archive.infolist() if "__MACOSX" not in info.filename}
        # Notion wraps the parts of an export in a second zip. A zip beside other files is an attachment.
        is_wrapper = path == outermost and all(name.lower().endswith((".zip", "/")) for name in names.values())
        suffixes = (".zip",) if is_wrapper else _NOTE_SUFFIXES
        wanted = {info for info, name in names.items() if name.lower().endswith(suffixes)}
        unpacked += wanted
        _check_members(outermost, unpacked)
        for info, name in names.items():
            target = (folder / name).resolve()
            if not target.is_relative_to(folder):
                raise UsageError(f"{path.name} has a file whose name leads out of it: {name!r}.")
            if name.endswith("/"):
                continue
            if is_wrapper:
                target = folder.with_name(f"{folder.name}.part")
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as copy:
                if info in wanted:
                    with archive.open(info) as member:
                        shutil.copyfileobj(member, copy)
            if is_wrapper:
                _unpack(target, folder, encoding, outermost=outermost, unpacked=unpacked)


def _member_name(info: ZipInfo, encoding: str | None) -> str:
    """Python takes a name that is not marked as UTF-8 for code page 437, but macOS and Windows write other ones."""
    name = info.filename
    if not info.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError, LookupError):
            name = name.encode("cp437").decode(encoding or "utf-8")
    return name.replace("\\", "/")


@contextmanager
def explaining_damage(name: str) -> Iterator[None]:
    """Turn the errors of reading a zip into a `UsageError`."""
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        raise UsageError(f"The zip is damaged or incomplete ({name}: {error}). Download it again.") from error


def _in_folder(folder: Path) -> ChatExport:
    paths = sorted(path for path in [*folder.glob("*"), *folder.glob("memories/*")] if _is_content_of(folder, path))
    if len(paths) == 1 and paths[0].is_dir() and not paths[0].is_symlink():  # Unpacking often adds a folder.
        return _in_folder(paths[0])
    files: list[Path | ZipMember] = []
    used = 0
    for path in filter(Path.is_file, paths):
        if _EXPORT_FILE.fullmatch(path.relative_to(folder).as_posix()):
            files.append(path)
            used += 1
        elif _EXPORT_ZIP.fullmatch(path.name):
            files += _in_zip(path).files
            used += 1
    if not files:
        return ChatExport([])
    total = sum(path.is_file() and _is_content_of(folder, path) for path in folder.rglob("*"))
    return ChatExport(files, total - used)


def _is_content_of(folder: Path, path: Path) -> bool:
    """A link that leads out of the folder is no part of the export, and nor is what the operating system added."""
    return path.resolve().is_relative_to(folder) and not _is_clutter(path.relative_to(folder).as_posix())


def _is_clutter(name: str) -> bool:
    return "__MACOSX" in name or PurePosixPath(name).name.startswith(".")


def _in_zip(path: Path) -> ChatExport:
    with explaining_damage(path.name), ZipFile(path) as archive:
        members = [
            info for info in archive.infolist() if not (info.filename.endswith("/") or _is_clutter(info.filename))
        ]
    by_folder: dict[str, list[ZipInfo]] = {}
    for info in sorted(members, key=lambda info: info.filename):
        if found := _EXPORT_FILE.fullmatch(info.filename.replace("\\", "/")):
            by_folder.setdefault(found["folder"], []).append(info)
    if not by_folder:
        return ChatExport([])
    # A file of the same name further down is an attachment.
    top = min(folder.count("/") for folder in by_folder)
    wanted = [info for folder, infos in by_folder.items() if folder.count("/") == top for info in infos]
    _check_members(path, wanted)
    return ChatExport([ZipMember(path, info) for info in wanted], len(members) - len(wanted))


def _check_members(path: Path, members: Sequence[ZipInfo]) -> None:
    for info in members:
        if info.flag_bits & _ENCRYPTED_FLAG:
            raise UsageError(f"{path.name} has a password. Unpack it, and import the folder.")
        # Python bounds the RAM that it needs for reading only with these two methods.
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise UsageError(f"{path.name} is compressed in an unusual way. Unpack it, and import the folder.")
    # Python reads no more of a member than its stated size. Members may overlap, so the archive's own size counts.
    unpacked = sum(info.file_size for info in members)
    if unpacked > max(_HARMLESS_BYTES, path.stat().st_size * _MAX_COMPRESSION_RATIO):
        raise UsageError(
            f"{path.name} would unpack to more than {_MAX_COMPRESSION_RATIO} times its size, as a zip bomb does. "
            "If you trust it, unpack it and import the folder."
        )
