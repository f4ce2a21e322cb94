"""One module for each format.

Each has a `read` that yields entries, and is listed in `transfer.sources`. A format that can be told from the shape of
its JSON also has a `recognises`. A format that can be exported has a `write`, which `transfer.exporter` calls.
`notion` and `obsidian` have no `read`. They hold what `markdown` needs to know about those apps' folders.
"""
