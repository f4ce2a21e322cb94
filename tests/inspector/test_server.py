"""The loopback server and its guard."""

import signal
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from langgraph_memory import MissingExtraError, UsageError
from langgraph_memory.inspector import serve
from langgraph_memory.inspector.api import Inspector
from tests.inspector.browsing import client_for

CALLS = [name for name in vars(Inspector) if not name.startswith("_") and name != "server"]


@pytest.fixture
def client(memory, connect):
    return connect(Inspector(memory).server())


def test_every_call_needs_the_secret(memory, client):
    """No call answers without this run's secret in the header, be it missing, another run's, in a cookie or a query."""
    secret = client.headers.pop("Authorization").removeprefix("Bearer ")
    attempts = [
        {},
        {"headers": {"Authorization": "Bearer"}},
        {"headers": {"Authorization": f"Bearer {secret[:-1]}"}},
        {"headers": {"Authorization": "Bearer 鍵".encode()}},
        {"headers": {"Cookie": f"secret={secret}"}},
        {"params": {"secret": secret}},
    ]
    statuses = {client.post(f"/api/{name}", json={}, **how).status_code for name in CALLS for how in attempts}
    assert statuses == {401}
    assert client.get("/api/scopes").status_code == 401


def test_each_run_has_its_own_secret(memory, client, connect):
    """One server's secret does not open another."""
    other = connect(Inspector(memory).server())
    answer = other.post("/api/scopes", json={}, headers={"Authorization": client.headers["Authorization"]})
    assert answer.status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
    ],
)
def test_only_its_own_page_is_answered(client, headers, status):
    """Another host name or origin is refused even with the secret, and a tunnel's port is not."""
    assert client.post("/api/scopes", json={}, headers=headers).status_code == status
    assert client.get("/", headers=headers).status_code == status


def test_answers_carry_the_policy_and_no_cookie(client):
    """Pages, calls and refusals all have the strict CSP, and none sets a cookie or allows another origin."""
    answers = [client.get("/"), client.post("/api/scopes", json={}), client.get("/", headers={"Host": "x"})]
    for answer in answers:
        assert answer.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
        assert answer.headers["cache-control"] == "no-store"
        assert not {"set-cookie", "access-control-allow-origin"} & set(answer.headers)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"\xff",
        b"{}",
        b'{"viewer": {}}',
        b'{"viewer": {"user_id": "u", "team_id": "t"}}',
        b'{"viewer": {"user_id": "u"}, "kind": "odd"}',
        b'{"viewer": {"user_id": "u"}, "limit": -1}',
        b'{"viewer": {"user_id": "u"}, "odd": 1}',
    ],
)
def test_bad_input_gets_a_message(client, body):
    """A malformed request is a 400 with words for people."""
    answer = client.post("/api/browse", content=body)
    assert answer.status_code == 400
    assert answer.json()["error"].endswith(".")


def test_a_busy_port_names_the_fix(memory, client):
    """A port that is taken is the package's own error."""
    with pytest.raises(UsageError, match="Choose another"):
        serve(memory, port=client.base_url.port, open_browser=False)


def test_a_missing_extra_names_the_fix(memory, monkeypatch):
    """Without uvicorn, the error names the extra."""
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(MissingExtraError, match="'ui'"):
        serve(memory)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file modes")
def test_the_browser_is_not_given_the_secret(memory, monkeypatch):
    """The browser's argument is a file that only this user can read, and which is gone afterwards."""
    server, seen = Inspector(memory).server(), {}

    def open_(address):
        page = Path(url2pathname(urlsplit(address).path))
        seen.update(address=address, page=page, text=page.read_text(), mode=page.parent.stat().st_mode & 0o777)
        server.stop()

    monkeypatch.setattr("webbrowser.open", open_)
    thread = threading.Thread(target=server.run, kwargs={"open_browser": True})
    thread.start()
    thread.join()
    assert server.link.split("=")[1] not in seen["address"]
    assert server.link in seen["text"]
    assert seen["mode"] == 0o700
    assert not seen["page"].exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.slow
def test_the_command_serves_until_ctrl_c(memory):
    """`langgraph-memory ui` prints a loopback link that works, is bound to its user and team, and stops quietly."""
    command = [Path(sys.executable).with_name("langgraph-memory"), "ui", "--no-browser", "--path", memory.path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--user", "aiko", "--team", "data"], **pipes) as process:
        try:
            with client_for(process.stdout.readline().split()[1]) as client:
                assert client.base_url.host == "127.0.0.1"
                assert client.get("/").status_code == 200
                answer = client.post("/api/scopes", json={}).json()
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert answer == {"scopes": [{"user_id": "aiko"}], "bound": True, "team_ids": ["data"]}
