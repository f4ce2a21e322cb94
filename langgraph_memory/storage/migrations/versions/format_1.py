"""Format 1, the base of all migrations. A new ledger is made from `schema` and stamped with the newest format."""

revision = "1"
down_revision = None
