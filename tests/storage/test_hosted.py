"""The rules of hosted databases: a Postgres role with few rights, and Chroma Cloud's quotas."""

from uuid import uuid4

import numpy as np
import pytest
from sqlalchemy import make_url

from langgraph_memory.errors import StorageError
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
from tests.support.trust import in_chroma, open_index, open_ledger, texts, thread, turns


@pytest.fixture
def role(servers):
    """The settings for a new role with no rights, and a function that runs SQL about it as the administrator."""
    import psycopg

    name = f"app_{uuid4().hex}"
    url = make_url(servers["postgres_url"]).set(username=name).render_as_string(hide_password=False)
    with psycopg.connect(servers["postgres_url"], autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN")
        admin.execute("REVOKE ALL ON SCHEMA public FROM PUBLIC")
        yield {**servers, "postgres_url": url}, lambda sql: admin.execute(sql.format(role=name))


def chat(open_memory, settings, text):
    """Add a turn to Ann's thread, and return how many messages the thread then has."""
    with open_memory(**settings, model=ScriptedChatModel(), consolidate=False, background=False) as memory:
        state = memory.graph().invoke({"messages": text}, thread("ann", "t"))
        assert text in texts(memory.for_user("ann").search(text))
        return len(state["messages"])


def test_role_that_owns_only_its_schema(open_memory, role):
    """Memories and threads work, and the threads are still found once the role may use `public` too."""
    settings, as_admin = role
    as_admin("CREATE SCHEMA langgraph_memory AUTHORIZATION {role}")
    assert chat(open_memory, settings, "tea") == 2
    as_admin("GRANT ALL ON SCHEMA public TO {role}")
    assert chat(open_memory, settings, "coffee") == 4


def test_threads_in_public_stay_there(open_memory, role):
    """They are still found once the role may no longer create tables there."""
    settings, as_admin = role
    as_admin("CREATE SCHEMA langgraph_memory AUTHORIZATION {role}; GRANT ALL ON SCHEMA public TO {role}")
    assert chat(open_memory, settings, "tea") == 2
    assert as_admin("SELECT count(*) FROM public.checkpoints").fetchone()[0]
    as_admin("REVOKE CREATE ON SCHEMA public FROM {role}")
    assert chat(open_memory, settings, "coffee") == 4


def test_role_with_no_schema_is_told_the_statement(open_memory, role):
    """The statement in the error is all that it needs."""
    settings, as_admin = role
    with pytest.raises(StorageError, match="CREATE SCHEMA") as caught:
        open_memory(**settings)
    as_admin(str(caught.value).partition("run: ")[2])
    assert chat(open_memory, settings, "tea") == 2


@pytest.fixture
def cloud(servers, monkeypatch):
    """The Chroma server, made to keep Chroma Cloud's rules. Its pages are shorter, so that few collections fill one."""
    from chromadb.api.fastapi import FastAPI
    from chromadb.errors import QuotaError

    query, list_collections = FastAPI._query, FastAPI.list_collections

    def limited_query(self, *args, n_results, **options):
        if n_results > 300:
            raise QuotaError("'Number of results' exceeded quota limit")
        return query(self, *args, n_results=n_results, **options)

    def one_page(self, limit=None, offset=None, **options):
        return list_collections(self, min(limit or 2, 2), offset, **options)

    with monkeypatch.context() as rules:
        rules.setattr(FastAPI, "_query", limited_query)
        rules.setattr(FastAPI, "list_collections", one_page)
        yield {"chroma_url": servers["chroma_url"]}, rules.undo


def test_deep_query_keeps_within_the_quota(open_memory, cloud):
    """It is Chroma that answers. Had it refused, the ledger would have given all 320."""
    settings, _ = cloud
    memory = open_memory(**settings)
    memory.for_user("ann").add_messages(turns(*(f"note {number}" for number in range(320))), thread_id="t")
    assert memory.flush() == []
    vector = np.array(HashEmbeddings().embed_query("note"), np.float32)
    with open_ledger(memory) as ledger, open_index(memory) as index:
        assert 0 < len(index.nearest(ledger.space("memories.ann"), vector, 600)) <= 300


def test_erasure_reaches_collections_on_every_page(open_memory, cloud):
    """No vector of the erased users is left."""
    settings, lift_rules = cloud
    memory = open_memory(**settings)
    for user in "abcde":
        memory.for_user(user).add("tea")
    assert memory.flush() == []
    for user in "abcde":
        memory.for_user(user).erase()
    assert memory.flush() == []
    lift_rules()
    assert in_chroma(memory) == []
