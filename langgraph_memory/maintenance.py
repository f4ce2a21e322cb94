"""The methods of `Memory` that check, copy and move a whole store."""

from langgraph_memory.engine import Engine


class Maintenance:
    _engine: Engine
