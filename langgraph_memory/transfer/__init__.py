"""Brings memories in from files and other systems, and takes them out again. `transfers.Transfers` is the way in.

`importer` takes each record through these modules, in this order:

1. `sources` detects the format, and its module in `formats/` reads the record as an `Entry`.
2. `ownership` decides whose the record becomes, and `incoming` gives it its namespace and key.
3. `matching` recognises a table's row that an earlier import brought.
4. `plan` decides whether the record is added, updated or left out, and `apply` writes the result.

`exporter` hands a scope's memories to a format's `write`, and `agent_search` sends them to Google's service.
The formats share `entries`, `columns`, `column_names`, `cells`, `flat`, `dates`, `json_stream`, `pages`,
`files` and `archives`. Those of a person's history, such as ChatGPT's export, are built on `history`.
"""
