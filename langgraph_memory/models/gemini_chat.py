"""LangChain's Gemini chat model, with retries that honour the server's delay. Importing this loads the SDK."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any, cast

from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_google_genai import ChatGoogleGenerativeAI
from pydantic import PrivateAttr, SecretStr
from tenacity import AsyncRetrying, Retrying

from langgraph_memory.models import gemini


class GeminiChat(ChatGoogleGenerativeAI):
    """No retry begins after `timeout` seconds, and a stream is retried only until its first token."""

    _process: int = PrivateAttr(default_factory=os.getpid)

    @classmethod
    def create(cls, model: str, *, timeout: float) -> "GeminiChat":
        key = gemini.api_key()
        return cls(
            model=model,
            api_key=SecretStr(key) if key else None,
            vertexai=gemini.uses_vertex(),
            request_timeout=timeout,
            retries=1,  # counts the first attempt
            additional_headers=gemini.deadline_header(timeout),
        )

    def _policy(self) -> dict[str, Any]:
        return gemini.retry_policy(attempts=4, patience=self.timeout or 0)

    def _prepare_request(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if self._process != os.getpid():  # on a connection shared by a fork, one process would read the other's reply
            self.validate_environment()  # type: ignore[operator]
            self._process = os.getpid()
        return super()._prepare_request(*args, **kwargs)

    # LangChain reads these signatures to decide whether to pass `run_manager`.
    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> ChatResult:
        return Retrying(**self._policy())(super()._generate, messages, stop, run_manager, **kwargs)

    async def _agenerate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> ChatResult:
        return await AsyncRetrying(**self._policy())(super()._agenerate, messages, stop, run_manager, **kwargs)

    def _stream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        for attempt in Retrying(**self._policy()):
            with attempt:
                chunks = super()._stream(messages, stop, run_manager, **kwargs)
                first = next(chunks, None)
        if first is not None:
            yield first
            yield from chunks

    async def _astream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        async for attempt in AsyncRetrying(**self._policy()):
            with attempt:
                chunks = super()._astream(messages, stop, run_manager, **kwargs)
                first = await anext(chunks, None)
        async with aclosing(cast("AsyncGenerator[ChatGenerationChunk, None]", chunks)):
            if first is not None:
                yield first
                async for chunk in chunks:
                    yield chunk
