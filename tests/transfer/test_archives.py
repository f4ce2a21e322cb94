"""Chat exports as zips and folders, whole, split, damaged or malicious."""

import json
import shutil
from zipfile import ZIP_BZIP2

import pytest

from langgraph_memory import UsageError
from tests.transfer.histories import MAY_1, claude, claude_message, exchange, notes, said, zipped

SPLIT = {
    "export/conversations-000.json": [exchange("a", "One", "Two")],
    "export/conversations-001.json": [exchange("b", "Three", "Four", at=MAY_1 + 60)],
    "export/memory.json": [{"content": "Keeps bees."}, {"content": "Sails.", "enabled": False}],
    "export/chat.html": "<html></html>",
    "export/files/conversations.json": [exchange("c", "An attachment", "Of another person")],
    "__MACOSX/export/._conversations-000.json": "\0",
}


@pytest.mark.parametrize("is_unpacked", [False, True])
def test_a_split_export_is_read_whole(memory, user, tmp_path, is_unpacked):
    """The zip and its folder give the same, and the other files are counted."""
    source = zipped(tmp_path / "export.zip", SPLIT)
    if is_unpacked:
        shutil.unpack_archive(source, source := tmp_path / "unpacked")
    report = memory.import_from(source, user)
    assert ([text for _, text in said(user)], notes(user)) == (["One", "Two", "Three", "Four"], ["Keeps bees."])
    assert (report.format, report.remarks[0]) == ("chatgpt", "Skipped other files of the export: 2.")


def test_claudes_several_zips_are_read_from_their_folder(memory, user, tmp_path):
    """One has the conversations and another the memories."""
    (folder := tmp_path / "claude").mkdir()
    remembered = {"conversations_memory": "Keeps bees.", "memory_files": [{"path": "/a.md", "content": "Likes figs."}]}
    zipped(folder / "conversations-000.zip", {"conversations.json": [claude(claude_message("1", "human", "Hi", 0))]})
    zipped(folder / "memories-000.zip", {"memories/account.json": remembered})
    assert memory.import_from(folder, user).format == "claude"
    assert (said(user), notes(user)) == ([("user", "Hi")], ["Keeps bees.", "Likes figs."])


def test_a_broken_part_is_named(memory, user, tmp_path):
    """The other parts are still read."""
    cut_off = json.dumps([exchange("b", "Three", "Four")])[:-20]
    report = memory.import_from(zipped(tmp_path / "a.zip", SPLIT | {"export/conversations-001.json": cut_off}), user)
    assert report.problems[0].where == "conversations-001.json, line 1"
    assert len(said(user)) == 2


def test_a_markdown_folder_stays_one(memory, user, save):
    """A file that only has the name of an export does not make it one."""
    save("vault/conversations.json", [{"title": "Plugin settings"}])
    assert memory.import_from(save("vault/a.md", "One").parent, user).format == "markdown"


def test_names_in_a_zip_reach_no_file_system(memory, user, tmp_path):
    """Nothing is unpacked, so a path that leads outside is harmless."""
    (folder := tmp_path / "in" / "here").mkdir(parents=True)
    files = {"../conversations.json": [exchange("a", "One", "Two")], f"{folder}/planted": "x"}
    assert memory.import_from(zipped(folder / "a.zip", files), user).added == 2
    assert [path.name for path in folder.parent.rglob("*")] == ["here", "a.zip"]


def test_a_link_out_of_the_folder_is_not_followed(memory, user, save):
    """An unpacked export cannot bring in another person's file."""
    folder = save("export/conversations.json", [exchange("a", "One", "Two")]).parent
    (folder / "conversations-001.json").symlink_to(save("other.json", [exchange("b", "Three", "Four")]))
    assert memory.import_from(folder, user).added == 2


def test_a_zip_bomb_is_refused(memory, user, tmp_path):
    """So is a method of compression whose reading has no bound."""
    with pytest.raises(UsageError, match="zip bomb"):
        memory.import_from(zipped(tmp_path / "a.zip", {"conversations.json": " " * 20_000_000}), user)
    with pytest.raises(UsageError, match="unusual way"):
        memory.import_from(zipped(tmp_path / "b.zip", {"conversations.json": []}, ZIP_BZIP2), user)


def test_endless_bad_records_end_the_import(memory, user, tmp_path):
    """The report would otherwise grow with the file."""
    records = [exchange("a", "One", "Two"), *[0] * 20_000]
    with pytest.raises(UsageError, match="Stopped after 10,000 bad records"):
        memory.import_from(zipped(tmp_path / "a.zip", {"conversations.json": records}), user)


@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[:60] + b"\xff" * 8 + data[68:]])
def test_a_damaged_zip_stores_nothing(memory, user, tmp_path, damage):
    """The message asks for a new download."""
    path = zipped(tmp_path / "a.zip", {"conversations.json": [exchange("a", "One", "Two")]})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UsageError, match="Download it again"):
        memory.import_from(path, user)
    assert user.list() == []
