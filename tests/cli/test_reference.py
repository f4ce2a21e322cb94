"""The reference in docs/cli.md. After changing a command's help, run this test with UPDATE_DOCS=1."""

import os
import re
from pathlib import Path

from click.testing import CliRunner

from langgraph_memory.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
HEADING = "\n## Reference\n"
SHARED = re.compile(r"^  (--(path|user|tenant|agent|json)|-h,|--timezone ZONE +The) .*\n", re.MULTILINE)


def help_of(*command):
    return CliRunner().invoke(main, [*command, "--help"], terminal_width=120, catch_exceptions=False).stdout


def test_the_reference_is_the_real_help():
    """Only the options that the page's own table explains are left out."""
    parts = ["Each command's `--help`, without the shared options above.", f"```text\n{help_of()}```"]
    for name in main.list_commands(None):
        text = SHARED.sub("", help_of(name)).removesuffix("\nOptions:\n")
        parts.append(f"### {name}\n\n```text\n{text}```")
    reference = "\n" + "\n\n".join(parts) + "\n"
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(PAGE.read_text("utf-8").partition(HEADING)[0] + HEADING + reference, "utf-8")
    assert PAGE.read_text("utf-8").partition(HEADING)[2] == reference
