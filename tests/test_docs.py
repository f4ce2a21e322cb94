"""The documentation's code runs, its links lead somewhere, and its tables match the code."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from langgraph_memory import Settings, errors
from langgraph_memory.support import limits

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.+)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(read(page))], ids=lambda page: page.name)
@pytest.mark.slow
def test_a_pages_code_runs(page, tmp_path, request):
    """Its blocks run in order, in an empty folder, with no key unless the page asks for the loopback Gemini."""
    if "<!-- needs: gemini -->" in read(page):
        request.getfixturevalue("gemini")
    if "<!-- needs: deepagents -->" in read(page) and not find_spec("deepagents"):
        pytest.skip("needs deepagents")
    (tmp_path / "page.py").write_text("\n".join(BLOCK.findall(read(page))), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    """Both the file and the heading exist."""
    prose = re.sub(r"(?s)```.*?```", "", read(page))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_every_setting_and_limit_is_documented():
    """The page names each setting, and gives each limit's value."""
    text = read(ROOT / "docs" / "settings.md")
    assert [name for name in Settings.model_fields if f"| `{name}` |" not in text] == []
    assert [name for name, value in vars(limits).items() if name.startswith("MAX_") and f"{value:,}" not in text] == []


def test_every_error_is_documented():
    """The page names each exception."""
    text = read(ROOT / "docs" / "settings.md")
    assert [name for name in vars(errors) if name.endswith("Error") and f"`{name}`" not in text] == []
