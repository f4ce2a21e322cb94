"""The methods of `Memory` that import and export."""

from langgraph_memory.engine import Engine


class Transfers:
    _engine: Engine
