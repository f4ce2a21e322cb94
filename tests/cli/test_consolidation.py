import json

import pytest
from pydantic import BaseModel

from tests.support.extractor import add, extractor, say, set_field

MESSAGES = [{"role": "user", "content": "I keep bees, on the pro plan"}, {"role": "assistant", "content": "Nice."}]


class Customer(BaseModel):
    plan: str


@pytest.mark.parametrize(
    "text", [json.dumps(MESSAGES, indent=1), json.dumps({"messages": MESSAGES}), "\n".join(map(json.dumps, MESSAGES))]
)
def test_a_dry_run_shows_what_a_file_would_yield(cli, gemini, store, text):
    """It takes the app's rules and class, needs no user, and makes no store."""
    gemini.replies = [json.dumps({"ops": [add("Keeps bees")], "profile": [set_field("plan", "pro")]})]
    options = ["--instructions", "Track hobbies.", "--profile-schema", f"{__name__}:Customer"]
    lines = cli("consolidate", "--dry-run", "-", *options, input=text).stdout.splitlines()
    assert lines[1:] == ["add\tfactual\tpreview\tKeeps bees", "add\tprofile\tpreview\tplan: pro"]
    assert "Track hobbies." in gemini.chats[0].system and not store.exists()


def test_a_dry_run_tells_the_extractor_the_day_in_the_given_zone(cli, gemini):
    gemini.replies = [json.dumps({"ops": []})]
    said = [{"role": "user", "content": "I keep bees", "created_at": "2026-05-11T23:00Z"}]
    cli("consolidate", "--dry-run", "-", "--timezone", "Asia/Tokyo", input=json.dumps(said))
    assert "2026-05-12 Tue" in str(gemini.chats[0])


def test_a_dry_run_that_fails_says_why(cli, gemini):
    """That holds for a file that is not JSON, for a file without --dry-run, and for an unusable reply."""
    assert "not JSON" in cli("consolidate", "--dry-run", "-", input="Hello", code=2).stderr
    assert "need --dry-run" in cli("consolidate", "-", input="[]", code=2).stderr
    assert "not the JSON" in cli("consolidate", "--dry-run", "-", input=json.dumps(MESSAGES), code=1).stderr


def test_status_shows_the_extractors_cost(cli, open_memory):
    """The tenant's sum comes before its users, and estimates are marked."""
    say(open_memory(model=extractor({})), "I keep bees", tenant_id="acme")
    tenant, user = (line.split("\t") for line in cli("status").stdout.splitlines()[-2:])
    assert (tenant[0], tenant[1][0], tenant[4:], user[4:]) == ("1", "~", ["acme", "(all users)"], ["acme", "u"])
    assert cli.json("status")["usage_by_user"][0]["calls"] == 1
