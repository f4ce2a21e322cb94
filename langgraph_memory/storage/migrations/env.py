"""Alembic's entry point: it runs inside the transaction that `migrate` has opened."""

from alembic import context

from langgraph_memory.storage.migrations import VERSION_TABLE

if __name__ == "env_py":  # the name under which Alembic loads this file
    context.configure(version_table=VERSION_TABLE, **context.config.attributes)
    context.run_migrations()
