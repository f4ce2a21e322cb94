"""The import and export commands, and the whole way from a table to a teammate."""

import asyncio
import json
import sys

import pytest
from click.testing import CliRunner

from langgraph_memory.cli import main
from tests.support.gemini import FreeTier
from tests.transfer.histories import exchange


@pytest.fixture
def cli(tmp_path, gemini):
    def run(*args, code=0):
        result = CliRunner().invoke(main, [*map(str, args), "--path", str(tmp_path / "s")], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


def test_import_reports_and_embeds(cli, save, tmp_path):
    """Bad rows are listed and set the exit status, and the good ones are embedded before the command ends."""
    path = save("a.csv", "no,要点\n1,索引を張る\n2,\n", "cp932")
    cli("import", save("b.csv", "text\nOne\n"), "--user", "mio", "--dry-run")
    assert not (tmp_path / "s").exists()
    assert "--encoding" in cli("import", path, "--user", "mio", code=2).stderr
    options = ["--user", "mio", "--encoding", "cp932", "--column", "text=要点"]
    assert json.loads(cli("import", path, *options, "--dry-run", "--json", code=1).stdout)["added"] == 1
    result = cli("import", path, *options, code=1)
    assert result.stdout.splitlines()[:3] == [
        "Imported csv: 1 added, 0 updated, 0 unchanged, 1 bad.",
        "  user 'mio': 1 record",
        "Read '要点' as text. Kept as metadata: 'no'.",
    ]
    assert "line 3: The text is empty." in result.stderr
    assert json.loads(cli("status", "--json").stdout)["unembedded"] == 0


def test_only_a_user_that_was_typed_takes_over_a_file(cli, save, monkeypatch):
    """The default user from the environment does not receive another person's memories."""
    monkeypatch.setenv("LANGGRAPH_MEMORY_USER", "mio")
    path = save("a.csv", "text,user_id\nLikes tea,ana\n")
    assert "user 'ana': 1" in cli("import", path, "--dry-run").stdout
    assert "user 'mio': 1" in cli("import", path, "--dry-run", "--user", "mio").stdout


def test_import_says_when_embedding_fails(cli, save, monkeypatch):
    """The command does not end as a success while its records have no vectors."""

    def refuse(*_):
        raise ConnectionError("Unreachable")

    monkeypatch.setattr("langgraph_memory.models.gemini_embeddings.GeminiEmbeddings.embed_documents", refuse)
    result = cli("import", save("a.csv", "text\nOne\n"), "--user", "mio", code=1)
    assert "1 passage could not be embedded" in result.stderr


def test_a_rate_limit_fails_an_import_only_with_wait(cli, save, gemini):
    """The records are stored, and what is over the minute's quota stays queued."""
    gemini.tier = FreeTier()
    path = save("a.csv", "text\n" + "".join(f"Note {number}\n" for number in range(150)))
    result = cli("import", path, "--user", "mio")
    assert "100 texts a minute" in result.stderr and "will be embedded in the background" in result.stderr
    status = json.loads(cli("status", "--json").stdout)
    assert status["unembedded"] and [failure["rate_limited"] for failure in status["failed"]] == [True]
    assert "could not be embedded" in cli("import", path, "--user", "mio", "--wait", code=1).stderr


@pytest.mark.slow
def test_notes_reach_a_teammate_and_google(cli, database, tmp_path, gemini):
    """300 Japanese notes are imported and shared, found over MCP by a teammate only, and parse as Google's type."""
    mcp, google = pytest.importorskip("mcp"), pytest.importorskip("google.cloud.discoveryengine_v1")
    from langgraph_memory import Memory

    parts = ["決済", "検索", "認証", "在庫", "配送"]
    notes = [(n, f"{parts[n % 5]}サービスの設定{n}を見直した。", parts[n % 5], "運用", "2026/5/1") for n in range(299)]
    notes.append((299, "デッドロックは更新順序を揃えると解消する。", "データベース", "PostgreSQL、障害", "2026/5/2"))
    path = database("CREATE TABLE notes (id INTEGER PRIMARY KEY, content, topic, tags, created_at)", notes=notes)
    cli("import", path, "--user", "mio")
    with Memory(tmp_path / "s", consolidate=False) as memory:
        mio = memory.for_user("mio", team_ids=["eng"])
        for record in mio.list():
            mio.share(record.id)

    async def search(*who):
        args = ["-m", "langgraph_memory", "mcp", "--path", str(tmp_path / "s"), *who]
        async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=args, env=gemini.env)) as client:
            found = await client.call_tool("long_term_memory_search", {"query": "デッドロックの解消方法"})
            return found.structured_content["results"]

    best = asyncio.run(search("--user", "ren", "--team", "eng"))[0]
    assert (best["topic"], best["tags"], best["shared_by"]) == ("データベース", ["PostgreSQL", "障害"], "mio")
    assert asyncio.run(search("--user", "kai", "--team", "sales")) == []

    cli("export", out := tmp_path / "eng.jsonl", "--team", "eng", "--format", "discovery-engine")
    documents = [google.Document.from_json(line) for line in out.read_text(encoding="utf-8").splitlines()]
    assert len({document.id for document in documents}) == 300
    exported = {(document.content.raw_bytes.decode(), document.struct_data["topic"]) for document in documents}
    assert exported == {note[1:3] for note in notes}


def test_import_says_what_a_hosted_embedder_will_get(cli, save, gemini):
    """A dry run says so too, and sends nothing."""
    path = save("a.json", [exchange("a", "four" * 10, "word" * 90)])
    assert "would send about 100 tokens to gemini:" in cli("import", path, "--user", "mio", "--dry-run").stdout
    assert gemini.requests == []
    assert "will send about 100 tokens to gemini:" in cli("import", path, "--user", "mio").stdout
    assert "tokens" not in cli("import", path, "--user", "mio").stdout


def test_import_does_not_wait_for_a_large_backlog(cli, save, gemini):
    """It says who will embed the rest, and nothing has been sent when it returns."""
    path = save("a.json", [exchange(f"c{n}", f"Question {n}", f"Reply {n}") for n in range(251)])
    assert "502 passages will be embedded in the background" in cli("import", path, "--user", "mio").stderr
    assert gemini.requests == []
