"""Google's real client against a loopback fake of a data store."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest

from langgraph_memory import OperationError, Scope, UsageError
from langgraph_memory.scopes import Reach
from langgraph_memory.transfer.agent_search import recall_source
from langgraph_memory.transfer.data_store import DataStore

pytest.importorskip("google.cloud.discoveryengine_v1")

NAME = "projects/p/locations/global/collections/default_collection/dataStores/d"
IMPORTED = "type.googleapis.com/google.cloud.discoveryengine.v1.ImportDocumentsResponse"
QUOTAS = {"search": 300, "GET": 300, "import": 100, "DELETE": 12_000}


class Handler(BaseHTTPRequestHandler):
    """Its search ignores the filter and gives every document, without its body and its `hidden` fields.

    It keeps Google's default quotas, though its minute ends only after a refusal, if `quota_renews`. As the service
    does, it fixes the type of a field when it first sees one, and refuses the documents that differ.
    """

    def import_documents(self, documents):
        fake, refusals = self.server, []
        for document in documents:
            types = {name: type(value) for name, value in document["structData"].items()}
            if any(fake.schema.setdefault(name, found) is not found for name, found in types.items()):
                refusals.append({"code": 3, "message": f"Document {document['id']} does not fit the schema."})
            elif not fake.refusals:
                fake.documents[document["id"]] = document
        response = {"@type": IMPORTED, "errorSamples": fake.refusals or refusals[:1]}
        metadata = {"@type": IMPORTED.replace("Response", "Metadata"), "failureCount": len(refusals)}
        return {"name": "o", "done": True, "response": response, "metadata": metadata}

    def as_result(self, document):
        shown = {name: value for name, value in document.items() if name != "content"}
        if "structData" in shown:
            shown["structData"] = {k: v for k, v in shown["structData"].items() if k not in self.server.hidden}
        return {"id": document["id"], "document": shown}

    def answer(self):
        fake, path = self.server, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
        fake.running.wait()
        status, reply = fake.status, {}
        kind = path.rpartition(":")[2] if self.command == "POST" else self.command
        fake.requests.append(kind)
        if fake.requests.count(kind) > QUOTAS[kind]:
            status = 429
            fake.over_quota += 1
            if fake.quota_renews:
                fake.requests.clear()
        elif path.endswith(":search"):
            fake.searches.append(body)
            status = 400 if body.get("filter") and not fake.filterable else status
            reply = {"results": [self.as_result(document) for document in fake.documents.values()]}
        elif path.endswith(":import"):
            reply = self.import_documents(body["inlineSource"]["documents"])
        elif path.endswith("/documents"):
            reply = {"documents": list(fake.documents.values())}
        elif self.command == "DELETE":
            del fake.documents[path.rpartition("/")[2]]
        else:
            reply = fake.documents[path.rpartition("/")[2]]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply if status == 200 else {"error": {"code": status, "message": "No."}}).encode())

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda *_, **__: pytest.fail("Credentials were looked up."))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(documents={}, searches=[], refusals=[], status=200, filterable=True, running=Event())
        vars(server).update(requests=[], over_quota=0, quota_renews=False, schema={}, hidden=())
        server.name = f"http://127.0.0.1:{server.server_port}/{NAME}"
        server.running.set()
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.running.set()
        server.shutdown()


@pytest.fixture
def elsewhere(open_memory, tmp_path):
    """Another store, which pushes to the same data store."""
    return open_memory(path=tmp_path / "elsewhere")


@pytest.fixture
def recall(memory, fake, ledger_of):
    source = recall_source(fake.name, ledger_of(memory), seconds=60)
    return lambda user, *teams, query="q", **ids: [
        row.text for row in source(Reach(Scope(user_id=user, **ids), teams), query)
    ]


def test_push_mirrors_one_scope(memory, user, fake):
    """A second push doubles nothing, deletes what was forgotten, and leaves other scopes' documents."""
    records = [user.add(text) for text in ("One", "Two")]
    (ren := memory.for_user("ren")).add("Ren's")
    assert [memory.push(handle, fake.name, structured=True) for handle in (ren, user)] == [1, 2]
    user.forget(records[0].id)
    memory.push(user, fake.name, structured=True)
    assert sorted(document["structData"]["text"] for document in fake.documents.values()) == ["Ren's", "Two"]


def test_a_failed_push_is_an_error(memory, user, fake):
    """Refused documents and outages are not reported as pushed."""
    user.add("One")
    fake.refusals = [{"code": 3, "message": "Content is not allowed."}]
    with pytest.raises(OperationError, match="Content is not allowed"):
        memory.push(user, fake.name)
    fake.status = 403
    with pytest.raises(OperationError, match="Push again"):
        memory.push(user, fake.name)


def test_a_refused_push_still_deletes(memory, user, fake):
    """What was forgotten leaves the data store even if no document can be uploaded."""
    secret, _ = user.add("Door code"), user.add("Likes tea")
    memory.push(user, fake.name, structured=True)
    user.forget(secret.id)
    fake.refusals = [{"code": 3, "message": "No."}]
    with pytest.raises(OperationError, match="refused"):
        memory.push(user, fake.name, structured=True)
    assert [document["structData"]["text"] for document in fake.documents.values()] == ["Likes tea"]


@pytest.mark.parametrize("floors", [[9, "B1"], [9, "B1", ["B2"]]])
def test_metadata_that_conflicts_with_the_schema(memory, user, fake, floors):
    """Its memory is sent again with the metadata as JSON text, whether or not the service names each refusal."""
    for floor in floors:
        user.add(f"Floor {floor}", metadata={"floor": floor})
    assert memory.push(user, fake.name, structured=True) == len(floors)
    pushed = [document["structData"] for document in fake.documents.values()]
    assert [data.get("floor") or json.loads(data["metadata"])["floor"] for data in pushed] == floors


def test_a_push_waits_for_its_quota(memory, user, fake, monkeypatch):
    """An import that is one too many in its minute is sent again."""
    monkeypatch.setattr("google.api_core.retry.retry_base.random.uniform", lambda *_: 0)
    fake.requests, fake.quota_renews = ["import"] * QUOTAS["import"], True
    user.add("One")
    assert (memory.push(user, fake.name), fake.over_quota, len(fake.documents)) == (1, 1, 1)


def test_recall_reads_a_document_once(elsewhere, fake, recall):
    """Our structured documents need no read at all, and another tool's is read again only when it has changed."""
    elsewhere.for_user("mio").add("Ours")
    elsewhere.push(elsewhere.for_user("mio"), fake.name, structured=True)
    fake.documents["a"] = {"id": "a", "structData": {"text": "Theirs"}}
    fake.requests.clear()
    assert ([recall("mio") for _ in range(3)], fake.requests.count("GET")) == ([["Ours", "Theirs"]] * 3, 1)
    fake.documents["a"]["structData"]["text"] = "Changed"
    assert recall("mio") == ["Ours", "Changed"]


@pytest.mark.slow
def test_recall_stays_within_the_quotas(fake, recall, caplog):
    """However many turns find new documents, no request is one too many, and the log says what was left out."""
    for turn in range(QUOTAS["search"] + 1):
        fake.documents = {f"{turn}-{n}": {"id": f"{turn}-{n}", "structData": {"text": "Text"}} for n in range(5)}
        assert len(recall("mio")) == 5 or turn > 50
    assert fake.over_quota == 0
    assert "quota" in caplog.text


@pytest.mark.parametrize("owner", [{"user_id": "ren"}, {"USERID": "ren"}, {"metadata": {"userId": "ren"}}])
def test_an_owner_that_search_does_not_show(fake, recall, owner):
    """A document stays its owner's, however it names them, even if the schema keeps that field out of results."""
    fake.documents, fake.hidden = {"a": {"id": "a", "structData": {"text": "Ren's", **owner}}}, owner
    assert (recall("mio"), recall("ren")) == ([], ["Ren's"])


def test_recall_keeps_scopes_apart(elsewhere, fake, recall):
    """The request is filtered, and a service that ignored the filter would still leak nothing."""
    handles = {
        "Mio's": elsewhere.for_user("mio"),
        "The agent's": elsewhere.for_user("mio", agent_id="a"),
        "The team's": elsewhere.for_team("eng"),
    }
    for text, handle in handles.items():
        handle.add(text)
        elsewhere.push(handle, fake.name)
    assert recall("mio") == ["Mio's"]
    assert sorted(recall("mio", "eng", agent_id="a")) == sorted(handles)
    assert recall("mio", "eng", tenant_id="zeta") == recall('x") OR ("') == []
    assert re.match(r'memory_scope: ANY\("\w+"\) OR NOT', fake.searches[-1]["filter"])


def test_forgotten_and_erased_do_not_return(memory, user, fake, recall):
    """What this store has forgotten or erased stays out, though the data store still holds it."""
    record = user.add("Door code")
    memory.push(user, fake.name)
    user.forget(record.id)
    assert recall("mio") == []
    user.erase()
    assert (recall("mio"), len(fake.documents)) == ([], 1)


def test_other_tools_documents(fake, recall):
    """They are everyone's unless they name an owner, and a long one is cut to the part that fits the query."""
    fake.filterable = False
    long = "Nothing of note here. " * 100 + "The kiln fires at 1240 degrees. " + "Nor here. " * 100
    fake.documents = {
        "a": {"id": "a", "structData": {"text": long}},
        "b": {"id": "b", "jsonData": json.dumps({"text": "Ren's", "userId": "ren"})},
        "c": {"id": "c", "content": {"mimeType": "application/pdf", "uri": "gs://b/c.pdf"}},
    }
    (excerpt,) = recall("mio", query="kiln")
    assert "1240" in excerpt
    assert len(excerpt) < 500
    assert "Ren's" in recall("ren")


@pytest.mark.parametrize("outage", ["error", "hang"])
def test_an_outage_gives_nothing(memory, fake, outage, caplog, ledger_of):
    """The source neither raises nor waits for a service that hangs, and its log holds no query."""
    fake.status = 503
    if outage == "hang":
        fake.running.clear()
    assert recall_source(fake.name, ledger_of(memory), seconds=0.3)(Reach(Scope(user_id="mio")), "kiln") == []
    assert "goes on without" in caplog.text
    assert "kiln" not in caplog.text


def test_the_setting_adds_a_recall_source(open_memory, fake):
    """A document of the data store stands in the block beside the user's own memories."""
    fake.documents = {"a": {"id": "a", "structData": {"title": "Kiln manual", "text": "The kiln fires at 1240."}}}
    (user := open_memory(agent_search=fake.name).for_user("mio")).add("My kiln is electric.")
    block = user.context("kiln")
    assert "(from Kiln manual) The kiln fires at 1240." in block
    assert "electric" in block


def test_names():
    """The region decides the host, and a name cannot point the client at any other."""
    assert DataStore(NAME.replace("global", "eu")).endpoint == "eu-discoveryengine.googleapis.com"
    for name in ("d", f"http://example.invalid:80/{NAME}", NAME.replace("global", "example.invalid#")):
        with pytest.raises(UsageError, match="full name"):
            DataStore(name)
