"""What is particular to an Obsidian vault, and to folders of notes that are kept like one. `markdown` reads them."""

import re
from pathlib import Path

_SETTINGS_FOLDER = ".obsidian"
_DAY_AT_START = re.compile(r"(?:19|20)\d\d(?:[-_./年]\d\d?[-_./月]\d\d?日?|\d{4})(?!\d)|\d\d([-.])\d\d\1\d{4}(?!\d)")
_DAY_AS_FOLDERS = re.compile(r"\d{4}/\d\d/\d\d$")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_TAG = re.compile(r"(?<!\S)#(?!\d+(?![\w/-]))([\w/-]+)")


def is_in_vault(folder: Path) -> bool:
    return any((parent / _SETTINGS_FOLDER).is_dir() for parent in (folder, *folder.parents))


def day_in_name(file: Path) -> str | None:
    """The day after which a daily note is named, as in `2026-05-01 Friday.md` or `2026/05/01.md`."""
    found = _DAY_AT_START.match(file.stem) or _DAY_AS_FOLDERS.search(file.with_suffix("").as_posix())
    return found.group().replace("_", "-") if found else None


def inline_tags(text: str) -> list[str]:
    """The #tags in a note's text. A number such as #12 is no tag, and nor is anything in code."""
    return _TAG.findall(_CODE.sub(" ", text))
