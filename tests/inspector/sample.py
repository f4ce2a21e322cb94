"""A small store of made-up memories. Its facts come through the real queue, from a scripted extractor."""

from pydantic import BaseModel

from tests.support.extractor import add, change, extractor

OLD_HOME, HOME = "Lives in Osaka, near Nakanoshima", "Lives in Kyoto, a short walk from Demachiyanagi station"
MOVE = "We finally moved to Kyoto last weekend! The new flat is five minutes from Demachiyanagi station."


class Traveller(BaseModel):
    home_airport: str | None = None
    diets: list[str] = []


def link(*triple, text=None):
    return add(text or " ".join(triple), kind="semantic", triple=triple)


SAID = [
    (
        "2026-03-09T09:12",
        "I'm Aiko. I live in Osaka, near Nakanoshima, and I'm a data engineer at Hikari Labs.",
        [add(OLD_HOME, core=True), add("Name is Aiko", core=True), link("Aiko", "works at", "Hikari Labs")],
    ),
    (
        "2026-04-21T12:40",
        "そばアレルギーがあるので、お店を探すときは気をつけてください。",
        [add("そばアレルギーがある", core=True)],
    ),
    (
        "2026-06-02T16:05",
        "Kenji manages me and leads Atlas. Atlas runs on Postgres and replaces 旧在庫システム. Priya reviews Atlas.",
        [
            link("Kenji", "manages", "Aiko"),
            link("Kenji", "leads", "Atlas"),
            link("Atlas", "runs on", "Postgres"),
            link("Atlas", "replaces", "旧在庫システム"),
            link("Priya", "reviews", "Atlas"),
        ],
    ),
    (
        "2026-08-15T19:30",
        "妹の美咲は札幌に住んでいて、猫のモチを飼っています。",
        [
            link("Aiko", "妹", "美咲", text="美咲は妹である"),
            link("美咲", "住む", "札幌", text="美咲は札幌に住んでいる"),
            link("美咲", "飼う", "モチ", text="美咲は猫のモチを飼っている"),
        ],
    ),
    ("2026-10-05T08:47", MOVE, [change("update", OLD_HOME, HOME)]),
    (
        "2026-11-12T21:03",
        "京都に引っ越してから、毎朝鴨川沿いを走っています。",
        [add("毎朝、京都の鴨川沿いを走っている")],
    ),
]


def scripted():
    return extractor({text: ops for _, text, ops in SAID}, summary="")


def fill(memory):
    """For a memory that was opened with `extractor=scripted()`."""
    aiko = memory.for_user("aiko", tenant_id="hikari")
    for number, (at, text, _) in enumerate(SAID):
        aiko.add_messages([{"role": "user", "content": text, "created_at": f"{at}Z"}], thread_id=f"chat-{number}")
        assert memory.flush() == []
    memory.for_team("data", tenant_id="hikari").add("The Kyoto office is closed on Mondays.", kind="semantic")
    memory.for_user("ben", tenant_id="hikari").add("Plays the oboe")
    return aiko
