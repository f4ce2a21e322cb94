"""CSV, JSON, SQLite and Markdown, as people really save them."""

import json
from datetime import datetime, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_memory import UsageError
from langgraph_memory.transfer import json_stream
from langgraph_memory.transfer.dates import DateParser
from langgraph_memory.transfer.options import Options

CSV = 'id,text,tags,created_at\n1,"Pool: 40, then restart.","db, ops",2026-03-04\n2,再試行は①３秒,,2026-11-25\n'
TEXTS = ["Pool: 40, then restart.", "再試行は①３秒"]
RECORDS = [{"id": 1, "text": TEXTS[0]}, {"id": 2, "text": TEXTS[1]}]


def test_labels_and_dates_are_filterable(memory, user, save):
    """A row's date is its created_at, and its tags and date can be filtered on."""
    report = memory.import_from(save("a.csv", CSV), user)
    (record,) = user.list(filter={"tags": "ops"})
    assert (report.format, report.added, record.kind) == ("csv", 2, "semantic")
    assert record.created_at == datetime(2026, 3, 4, tzinfo=timezone.utc)
    assert record.metadata == {"tags": ["db", "ops"], "created_at": "2026-03-04", "source_id": "1"}
    assert [found.text for found in user.list(filter={"created_at": {"$gte": "2026-06"}})] == TEXTS[1:]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        f"```csv\n{CSV}```\n",
        "Notes\nExported on Monday, by me\n\n" + CSV + ",,,\n\n",
        "sep=;\nID;Text;Tags\n1;Pool: 40, then restart.;db, ops\n2;再試行は①３秒;\n",
        "番号\t本文\n1\tPool: 40, then restart.\n2\t再試行は①３秒\n",
        ' Id , Text ,,\n1, "Pool: 40, then restart.",,\n Id , Text ,,\n2, 再試行は①３秒 \n',
        'text\n"Pool: 40, then restart."\n再試行は①３秒',
    ],
)
def test_csv_as_spreadsheets_save_it(memory, user, save, texts, content):
    """Marks, line ends, titles, delimiters, padding and repeated headers change nothing."""
    assert memory.import_from(save("a.csv", content), user).problems == []
    assert texts(user) == TEXTS


def test_utf_8_named_as_another_encoding(memory, user, save):
    """The advice includes UTF-8, which Excel saves too."""
    with pytest.raises(UsageError, match=r"is not cp932 text\..*utf-8"):
        memory.import_from(save("a.csv", CSV, "utf-8-sig"), user, encoding="cp932")


@pytest.mark.parametrize(("saved", "named"), [("cp932", "shift_jis"), ("utf-16", "utf-16"), ("utf-16-le", "utf-16-le")])
def test_another_encoding(memory, user, save, texts, saved, named):
    """Without its encoding a file is refused whole, with advice. With it, it is read."""
    path = save("a.csv", CSV, saved)
    with pytest.raises(UsageError, match="--encoding"):
        memory.import_from(path, user)
    assert texts(user) == []
    memory.import_from(path, user, encoding=named)
    assert texts(user) == TEXTS


def test_bad_rows_are_named(memory, user, save, texts):
    """Each bad row is reported with its line and cause, and the good ones are stored."""
    rows = ['1,"two\nlines",', "2,,", "3,a,b,c", "4,dated,01/02/2026", "1,again,", '5,"a"b,', "6,fine,", '7,"open,']
    report = memory.import_from(save("a.csv", "\n".join(["id,text,date", *rows])), user)
    causes = {4: "empty", 5: "4 cells", 6: "--date-order", 7: "line 2", 8: "quotes", 10: "quotes"}
    assert [problem.where for problem in report.problems] == [f"line {line}" for line in causes]
    assert all(word in problem.cause for word, problem in zip(causes.values(), report.problems, strict=True))
    assert texts(user) == ["fine", "two\nlines"]


def test_column_mapping(memory, user, save):
    """Unknown columns are listed, a mapped one is used, and the rest is metadata."""
    path = save("a.csv", "advice,area,floor\nUse the stairs,note,09\n")
    with pytest.raises(UsageError, match=r"--column text=NAME.*'advice', 'area'"):
        memory.import_from(path, user)
    with pytest.raises(UsageError, match="no column 'zone'"):
        memory.import_from(path, user, columns={"text": "advice", "topic": "zone"})
    memory.import_from(path, user, columns={"text": "advice", "topic": "area"}, kind="factual")
    assert [(r.text, r.kind, r.metadata) for r in user.list()] == [
        ("Use the stairs", "factual", {"topic": "note", "floor": "09"})
    ]


@pytest.mark.parametrize("tags", ["a, b c", "a;b c", "a、b c", '["a", "b c"]', "['a', 'b c']", "#a #b c", ["a", "b c"]])
def test_tags(memory, user, save, tags):
    """Tags become a list however they were joined."""
    memory.import_from(save("a.jsonl", [{"text": "x", "tags": tags}]), user)
    assert user.list()[0].metadata["tags"] == ["a", "b c"]


@pytest.mark.parametrize(
    "written",
    [
        *("2026-03-04T09:30:00Z", "2026/3/4 9:30", "2026年3月4日(水) 9時30分", "令和8年3月4日 午前9:30", "R8.3.4 9:30"),
        *("２０２６／０３／０４　０９：３０", "4.3.2026 09:30", "March 4, 2026 9:30 AM", "2026-03-04 18:30 JST"),
        *("Wed Mar 04 2026 18:30:00 GMT+0900 (Japan Standard Time)", "2026-03-04T09:30:00.0000000+00:00"),
        *(1772616600, "1772616600000", "20260304093000", "46085.395833333"),
        *("March 4, 2026 6:30 PM (GMT+9)", "2026年3月4日 18:30 (JST)", "March 4, 2026 1:30 AM (PST) → 3:00 AM"),
        *("@March 4, 2026 9:30 AM → March 5, 2026 9:30 AM", "2026/03/04 15:00 (GMT+5:30)", "2026년 3월 4일 오전 9:30"),
        *("[[2026-03-04T09:30]]", "Wednesday, March 4th 2026, 9:30:00 am", "Mar 04 2026 03:30:00 GMT-0600 (CST)"),
    ],
)
def test_dates(written):
    """Every usual spelling gives the same moment."""
    assert DateParser(Options()).read(written) == datetime(2026, 3, 4, 9, 30, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    "written",
    [
        "01/02/2026",
        "26/3/4",
        "3月4日",
        "March 2026",
        "2026",
        "9:30",
        "2026-02-30",
        "4 Mar 2026 9:30 CST",
        "4 Mar 2026 9:30 (IST)",
        2461103.9,
    ],
)
def test_doubtful_dates_are_refused(written):
    """Nothing is guessed of a date that is ambiguous, partial or impossible."""
    with pytest.raises(UsageError, match=r"ambiguous|not a date"):
        DateParser(Options()).read(written)


def test_date_options():
    """The order and the zone settle what the text leaves open."""
    assert DateParser(Options(timezone="Asia/Shanghai")).read("4 Mar 2026 9:30 (CST)").utcoffset().seconds == 8 * 3600
    assert DateParser(Options(date_order="dmy")).read("01/02/26").month == 2
    assert DateParser(Options(date_order="mdy")).read("01/02/2026").month == 1
    assert DateParser(Options(timezone="Asia/Tokyo")).read("2026-03-04 09:00").astimezone(timezone.utc).hour == 0


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
        json.dumps([{"results": [record]} for record in RECORDS]),
        json.dumps({"count": 2, "notes": RECORDS}),
        "".join(json.dumps({"items": [record], "next": None}, indent=1) for record in RECORDS),
        "\n".join(json.dumps({"items": [record]}) for record in RECORDS),
        "\n\n".join(json.dumps(record | {"score": float("nan")}) for record in RECORDS),
    ],
)
def test_json_layouts(memory, user, save, texts, content):
    """Arrays, lines, wrappers and pages all give the same records."""
    assert memory.import_from(save("a.json", content), user).problems == []
    assert texts(user) == TEXTS


def test_broken_json(memory, user, save):
    """A broken line costs one record, and a broken array says where reading stopped."""
    lines = memory.import_from(save("a.jsonl", '{"text": "a"}\n{"text": \n7\n{"text": "b"}\n'), user)
    array = memory.import_from(save("b.json", '[\n{"text": "c"},\n{"text": "d'), user)
    assert (lines.added, [problem.where for problem in lines.problems]) == (2, ["line 2", "line 3"])
    assert (array.added, [problem.where for problem in array.problems]) == (1, ["line 3"])


def test_a_list_under_an_unknown_key(memory, user, save):
    """The message names the option that reads it."""
    path = save("a.json", json.dumps({"tips": RECORDS}))
    with pytest.raises(UsageError, match="--table tips"):
        memory.import_from(path, user)
    assert memory.import_from(path, user, table="tips").added == 2


@settings(max_examples=40)
@given(
    st.lists(st.fixed_dictionaries({"text": st.text(), "n": st.integers()}), max_size=60), st.sampled_from([None, 1])
)
def test_json_streams_across_buffers(tmp_path_factory, records, indent):
    """Records are the same wherever the buffer happens to end."""
    (path := tmp_path_factory.mktemp("json") / "a.json").write_text(json.dumps({"results": records}, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK_CHARACTERS", 7)
        assert [record.value for record in json_stream.read_records(path, Options())] == records


def test_sqlite_table(memory, user, database):
    """The table with text is found beside others, its key is the id, and blobs are left out."""
    script = """CREATE TABLE "my notes" (no INTEGER PRIMARY KEY, body, vector); CREATE TABLE settings (a, b);
    CREATE VIRTUAL TABLE search USING fts5(body); INSERT INTO "my notes" VALUES (7, '索引', x'ff00');"""
    memory.import_from(database(script, "a #1?.db"), user)
    assert [(record.text, record.metadata) for record in user.list()] == [("索引", {"no": 7, "source_id": "7"})]


def test_sqlite_query_cannot_write(memory, user, database, texts, tmp_path):
    """A query chooses rows, and can neither change the database nor create a file."""
    path = database("CREATE TABLE a (text); CREATE TABLE b (text)", a=[("one",), ("two",)])
    with pytest.raises(UsageError, match="It has: a, b"):
        memory.import_from(path, user)
    for query in ("DELETE FROM a", f"VACUUM INTO '{tmp_path / 'copy'}'"):
        with pytest.raises(UsageError, match="SQLite could not read"):
            memory.import_from(path, user, query=query)
    memory.import_from(path, user, query="SELECT text FROM a WHERE text > 'p'")
    assert texts(user) == ["two"]
    assert not (tmp_path / "copy").exists()


def test_markdown_folder(memory, user, save, tmp_path):
    """Front matter is kept as written, bad files are named, and hidden or outside files are not read."""
    save(
        "v/a.md",
        "\ufeff---\r\ntitle: 1.10\r\ntags: [no, 010]\r\ndate: 2026-03-04\r\nfloor: 9\r\n---\r\nOne\r\n\r\n---\r\nTwo",
    )
    save("v/sub/plain.MD", "# Heading\nBody")
    save("v/bad.md", "---\ntitle: a: b\n---\nText")
    save("v/.trash/old.md", "Thrown away")
    (tmp_path / "v/link.md").symlink_to(save("outside.md", "Not in the folder"))
    report = memory.import_from(tmp_path / "v", user)
    assert {record.text: record.metadata for record in user.list()} == {
        "One\n\n---\nTwo": {
            "title": "1.10",
            "tags": ["no", "010"],
            "date": "2026-03-04",
            "floor": 9,
            "source_id": "a.md",
        },
        "# Heading\nBody": {"title": "Heading", "source_id": "sub/plain.MD"},
    }
    assert [problem.where for problem in report.problems] == ["bad.md", "link.md"]
    assert "line 2" in report.problems[0].cause


def test_a_folder_names_what_it_passes_over(memory, user, save, tmp_path):
    """Other files are mentioned, and a folder with nothing else is an error."""
    save("v/wifi.txt", "aoba")
    save("v/sub/a.json", "{}")
    with pytest.raises(UsageError, match=r"no \.md file. It holds wifi.txt, sub/a.json"):
        memory.import_from(tmp_path / "v", user)
    save("v/a.md", "Text")
    assert memory.import_from(tmp_path / "v", user).remarks == ["Not Markdown, so not read: wifi.txt, sub/a.json."]


def test_one_personal_note_does_not_block_a_teams_folder(memory, save, texts):
    """It is named and left out, and both fixes that the message offers work."""
    save("v/a.md", "For all")
    folder, team = save("v/b.md", "---\nuser: sato\n---\nDay one").parent, memory.for_team("eng")
    (problem,) = memory.import_from(folder, team).problems
    assert (problem.where, "'sato'" in problem.cause, texts(team)) == ("b.md", True, ["For all"])
    assert memory.import_from(folder, team, keep_users=True).problems == []
    assert (texts(team), texts(memory.for_user("sato"))) == (["For all"], ["Day one"])
    assert memory.import_from(folder, team, columns={"author": "user_id"}).problems == []
    assert {record.text: record.author for record in team.list()} == {"For all": None, "Day one": "sato"}


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [("a.txt", "hello", "--format"), ("a.xlsx", b"PK\x03\x04", "CSV UTF-8"), ("a.db", b"SQLite format 3\0x", "SQLite")],
)
def test_other_files_get_advice(memory, user, save, name, content, advice):
    """A file whose format is not certain is not guessed at."""
    with pytest.raises(UsageError, match=advice):
        memory.import_from(save(name, content), user)
