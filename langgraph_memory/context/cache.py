"""The semantic cache: a scope's earlier answer, served again for the same question on the same memories."""

from langgraph_memory.context.thread import ThreadView
from langgraph_memory.context.window import Window


class AnswerCache:
    def __init__(self, view: ThreadView, window: Window, setup: str) -> None:
        self._view, self._window, self._setup = view, window, setup

    def find(self) -> tuple[str, list[str]] | None:
        raise NotImplementedError

    def keep(self, answer: str, citations: list[str]) -> None:
        raise NotImplementedError
