"""Notion's export and Obsidian's vault. The fixtures have the layout of real ones, with invented content."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from langgraph_memory import UsageError

DB, HOME, KILN, WHEEL, FIRST, SECOND = (f"{number:032x}" for number in range(0xA1, 0xA7))
ALL_ROWS = """\ufeffGear,Created time,Notes,Status,Tags,Title
Kiln,"March 4, 2026 6:30 PM (GMT+9)","Fires at 1240.
Vent it first.",In use,"clay, hot",Chief
Wheel,"March 5, 2026 9:00 AM",,,,
Sieve,"March 6, 2026 9:00 AM",,Lent,,
Check,"March 7, 2026 9:00 AM",,Failed,,
Check,"March 8, 2026 9:00 AM",,Passed,,
"""
PAGES = {
    f"Studio {HOME}.md": f"# Studio\n\nUser: Who has the key?\nDate: soon\n\n[Gear](Studio/Gear%20{DB}.csv)",
    f"Studio/Gear {DB}.csv": "\ufeffStatus,Gear\nIn use,Kiln\n",
    f"Studio/Gear {DB}_all.csv": ALL_ROWS,
    f"Studio/Gear/Kiln {KILN}.md": "# Kiln\n\nCreated time: March 4, 2026 6:30 PM (GMT+9)\nStatus: In use\n\nUsed.",
    f"Studio/Gear/Wheel {WHEEL}.md": "# Wheel\n\nCreated time: March 5, 2026 9:00 AM",
    f"Studio/Gear/Check {FIRST}.md": "# Check\n\nCreated time: March 8, 2026 9:00 AM\nStatus: Passed",
    f"Studio/Gear/Check {SECOND}.md": "# Check\n\nCreated time: March 7, 2026 9:00 AM\nStatus: Failed",
    "Studio/Gear/Kiln/photo.png": "",
}


@pytest.fixture
def folder(save, tmp_path):
    def write(files):
        for name, content in files.items():
            save(f"notes/{name}", content)
        return tmp_path / "notes"

    return write


def zipped(files):
    with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def by_title(handle):
    return {record.metadata["title"]: record for record in handle.list()}


@pytest.mark.parametrize("header", ["Name,Notes,Status", "名前,メモ,状態", "Name,Remarks,Status"])
def test_a_row_is_found_and_shown_by_its_name(memory, user, save, header):
    """That holds whether it has a text, other values or nothing more."""
    rows = {"Kiln": "Vent it first.,In use", "Sieve": ",Lent", "Wheel": ",", "轆轤": "Oil it.,"}
    path = save("a.csv", "\n".join([header, *(f"{name},{rest}" for name, rest in rows.items())]))
    assert memory.import_from(path, user).problems == []
    assert [user.search(name)[0].metadata["title"] for name in rows] == list(rows)
    assert all(part in user.context("Kiln") for part in ("Kiln", "Vent it first."))
    assert "Lent" in by_title(user)["Sieve"].text


def test_a_name_beside_a_title(memory, user, save):
    """A contact is found by their name, although the table also has their job's title."""
    memory.import_from(save("a.csv", "Name,Title,Notes\nAna,Potter,Mondays\nBen,Smith,Fridays\n"), user)
    assert [user.search(name)[0].metadata["Name"] for name in ("Ana", "Ben")] == ["Ana", "Ben"]


def test_a_lone_database(memory, user, save):
    """Its first column is the title whatever it is called, and an edited row is the same memory."""
    memory.import_from(save(name := f"Gear {DB}_all.csv", "Gear,Status,Type\nQuestion,Lent,Note\nWheel,,\n"), user)
    report = memory.import_from(save(name, "Gear,Status,Type\nWheel,,\nQuestion,Back,Note\n"), user)
    assert str(report) == "0 added, 1 updated, 1 unchanged"
    assert sorted(record.text for record in user.list()) == ["Question\nStatus: Back\nType: Note", "Wheel"]


def test_a_notion_export_has_each_row_once(memory, user, folder):
    """A row, its twin in a view and its page are one memory, with the row's date and all its values."""
    report = memory.import_from(folder(PAGES), user)
    assert (report.added, report.problems) == (6, [])
    kiln = by_title(user)["Kiln"]
    assert (kiln.created_at.isoformat(), kiln.metadata["tags"]) == ("2026-03-04T09:30:00+00:00", ["clay", "hot"])
    assert all(part in kiln.text for part in ("Used.", "Status: In use", "Vent it first."))
    checks = user.list(filter={"title": "Check"})
    assert {record.metadata["source_id"]: record.created_at.day for record in checks} == {FIRST: 8, SECOND: 7}
    assert user.search("sieve")[0].text.startswith("Sieve\n")


def test_notions_zip(memory, user, save, folder):
    """It is the same source as a zip, as parts within a zip, and unpacked."""
    files = [(f"Export-1/{name}", content) for name, content in PAGES.items()]
    parts = {"Export-1-Part-1.zip": zipped(dict(files[:4])), "Export-1-Part-2.zip": zipped(dict(files[4:]))}
    sources = [save("a.zip", zipped(parts)), save("b.zip", zipped(PAGES)), folder(PAGES)]
    reports = [memory.import_from(source, user, source_name="notion") for source in sources]
    assert [(report.added, report.unchanged, report.problems) for report in reports] == [(6, 0, []), *[(0, 6, [])] * 2]
    assert reports[0].remarks[0] == "Not Markdown, so not read: Studio/Gear/Kiln/photo.png."


@pytest.mark.parametrize(
    ("files", "cause"),
    [({"../a.md": "Text"}, "leads out"), ({"a.zip": b"PK"}, "damaged"), ({"a.csv": "text"}, "unpack it")],
)
def test_a_zip_that_cannot_be_read(memory, user, save, files, cause):
    """It is refused whole, with the cause."""
    with pytest.raises(UsageError, match=cause):
        memory.import_from(save("a.zip", zipped(files)), user)


def test_a_notion_pages_prose_is_no_property(memory, user, folder):
    """It names no owner and fails no import, and its links lose only their targets."""
    report = memory.import_from(folder(PAGES), user, keep_users=True)
    assert by_title(user)["Studio"].text == "# Studio\n\nUser: Who has the key?\nDate: soon\n\nGear"
    assert any("was not dated by 'soon'" in remark for remark in report.remarks)


def test_a_relation_keeps_its_title(memory, user, folder):
    """Its target is dropped, and a checksum that only looks like one stays."""
    related = f"Kiln (Gear/Kiln%20{KILN}.md), Wheel (https://www.notion.so/{WHEEL}?pvs=21)"
    text = f"# Firing\n\nGear: {related}\n\nMD5 ({DB})"
    memory.import_from(folder({f"Firing {HOME}.md": text}), user)
    assert user.list()[0].text == f"# Firing\n\nGear: Kiln, Wheel\n\nMD5 ({DB})"


def test_a_later_notion_export(memory, user, folder):
    """A renamed page and an edited row with no page are still the same memories."""
    root = folder(PAGES)
    memory.import_from(root, user)
    (root / f"Studio {HOME}.md").unlink()
    folder({f"Workshop {HOME}.md": "# Workshop", f"Studio/Gear {DB}_all.csv": ALL_ROWS.replace("Lent", "Back")})
    assert str(memory.import_from(root, user)) == "0 added, 2 updated, 4 unchanged"


def test_a_japanese_page_without_its_database(memory, user, folder):
    """Its property lines give its date, author and tags, and its heading the title that the file's name cuts short."""
    text = "# 窯の温度について\n\n作成日時: 2026年3月4日 18:30\n作成者: 佐藤\nタグ: 陶芸, 設備\n\n1240度で焼く。"
    memory.import_from(folder({f"窯の温 {KILN}.md": text}), user, timezone="Asia/Tokyo")
    page = by_title(user)["窯の温度について"]
    assert (page.text, page.created_at.isoformat()) == (text, "2026-03-04T09:30:00+00:00")
    assert (page.metadata["author"], page.metadata["tags"]) == ("佐藤", ["陶芸", "設備"])


def test_notions_html_gets_advice(memory, user, folder):
    """The message names the export that can be read."""
    with pytest.raises(UsageError, match="Markdown & CSV"):
        memory.import_from(folder({f"Studio {HOME}.html": "<html>"}), user)


VAULT = {
    ".obsidian/app.json": "{}",
    ".trash/Old.md": "Thrown away",
    "Glaze.md": "---\naliases:\n  - Tenmoku\ntags:\ncreated: '[[2026-03-04]]'\n---\n"
    "# Steps\nSee [[Kiln|it]] #clay/hot `#no` #12",
    "People/Quill.md": "",
    "People/Ana.md": "---\ntitle:\nbirthday: 3 May\n---\n",
    "Daily/2026-05-01.md": "Trimmed bowls.",
    "Daily/2026/05/02.md": "Loaded it.",
    "Templates/Day.md": "---\ndate: {{date}}\n---\nWeather",
    "Broken.md": "---\ntopic: a: b\ndate: 2026-05-03\n---\nStill a note",
    "files/plan.pdf": "",
}


def test_every_note_of_a_vault_is_found_by_its_name(memory, user, folder):
    """That holds for an empty note, a template and an alias. Settings, trash and attachments stay out."""
    report = memory.import_from(folder(VAULT), user)
    assert (report.added, report.problems) == (7, [])
    skipped, template = report.remarks
    assert (skipped, "'date' are no dates" in template) == ("Not Markdown, so not read: files/plan.pdf.", True)
    names = ["Glaze", "Quill", "Ana", "Day", "Broken"]
    assert [user.search(name)[0].metadata["title"] for name in [*names, "Tenmoku"]] == [*names, "Glaze"]


@pytest.mark.parametrize(
    "files",
    [
        {".obsidian/app.json": "{}", "Router.md": "---\nuser: root\ndate: some day\n---\nIn the hall", "B.md": "Other"},
        {f"Gear {DB}.csv": "Name,User,Date\nRouter,root,some day\nB,,\n"},
    ],
    ids=["obsidian", "notion"],
)
def test_a_property_costs_no_note(memory, user, folder, files):
    """A login is not the note's owner and a remark is not its date. The report says so, and how to overrule it."""
    report = memory.import_from(root := folder(files), user)
    assert report.problems == []
    assert {"root", "some day"} <= set(user.search("Router")[0].metadata.values())
    assert all(words in " ".join(report.remarks).lower() for words in ("--column user_id=user", "are no dates"))
    memory.import_from(root, user, columns={"user_id": "user"})
    assert list(by_title(memory.for_user("root"))) == ["Router"]


def test_an_ambiguous_date_in_a_vault_is_a_bad_note(memory, user, folder):
    """An option settles it, so the note is not stored with today's date."""
    root = folder({".obsidian/app.json": "{}", "A.md": "---\ndate: 01/02/2026\n---\nText"})
    assert "--date-order" in memory.import_from(root, user).problems[0].cause


def test_a_zipped_vault(memory, user, save):
    """It is still a vault, and a name that macOS wrote without marking it as UTF-8 is read as such."""
    content = zipped({f"Vault/{name}": text for name, text in (VAULT | {"XXX.md": "# Heading"}).items()})
    memory.import_from(save("a.zip", content.replace(b"/XXX.md", "/窯.md".encode())), user)
    assert (len(user.list()), by_title(user)["窯"].metadata["source_id"]) == (8, "窯.md")


def test_a_vaults_dates_and_tags(memory, user, folder):
    """A daily note is dated by its name, a date may be a link, and a tag may stand in the text."""
    memory.import_from(folder(VAULT), user)
    notes = by_title(user)
    days = [str(notes[title].created_at.date()) for title in ("Glaze", "2026-05-01", "02", "Broken")]
    assert days == ["2026-03-04", "2026-05-01", "2026-05-02", "2026-05-03"]
    assert notes["Glaze"].metadata["tags"] == ["clay/hot"]


def test_a_note_with_another_title_is_found_by_its_file(memory, user, folder):
    """This needs no vault."""
    memory.import_from(folder({"Celadon.md": "# Steps\nMix well.", "Other.md": "# Steps\nMix less."}), user)
    assert [user.search(name)[0].metadata["source_id"] for name in ("celadon", "other")] == ["Celadon.md", "Other.md"]
