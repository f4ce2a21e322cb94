"""Every setting, as an argument of `Memory` or a `LANGGRAPH_MEMORY_*` variable. The argument wins."""

from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ImportString,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    RootModel,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from langgraph_memory.errors import UsageError
from langgraph_memory.scopes import KINDS
from langgraph_memory.support.zones import check_timezone


def _split_words(value: Any) -> Any:
    """Read a variable that holds either a JSON list, or words between commas or spaces."""
    if isinstance(value, str):
        return orjson.loads(value) if value.startswith("[") else value.replace(",", " ").split()
    return value


def _require_unit(value: Any) -> Any:
    if isinstance(value, (int, float)):  # Pydantic would read 30 as seconds, where the user probably meant days.
        raise ValueError("a duration needs its unit, as in timedelta(days=30) or 'P30D'")
    return value


def _name_or_object(method: str, what: str) -> AfterValidator:
    """Accept a name, or any object that has `method`. Checking its class would need a slow import of LangChain."""

    def check(value: Any) -> Any:
        if not (value is None or isinstance(value, str) or hasattr(value, method)):
            raise ValueError(f"pass {what} or its name, not {type(value).__name__}")
        return value

    return AfterValidator(check)


def _require_model_class(value: Any) -> Any:
    is_class = isinstance(value, type) and issubclass(value, BaseModel) and not issubclass(value, RootModel)
    if not (value is None or (is_class and value.model_fields)):
        raise ValueError("pass a Pydantic class with fields, not an instance of it, or its name as 'module:Class'")
    return value


_Model = Annotated[Any, _name_or_object("invoke", "a LangChain chat model")]
_Embeddings = Annotated[Any, _name_or_object("embed_documents", "a LangChain Embeddings object")]
_Reranker = Annotated[Any, _name_or_object("compress_documents", "a document compressor")]
_ModelClass = Annotated[ImportString[Any], AfterValidator(_require_model_class)]
_Duration = Annotated[timedelta, BeforeValidator(_require_unit), Field(gt=timedelta(0))]
_RetentionKey = Annotated[str, Field(pattern=rf"^(.+/)?({'|'.join(KINDS)}|threads)$")]


class Settings(BaseSettings):
    """The checked, read-only settings of one `Memory`."""

    model_config = SettingsConfigDict(
        env_prefix="LANGGRAPH_MEMORY_", env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )

    path: Path = Field(default_factory=lambda: user_data_path("langgraph-memory", appauthor=False))
    """The store's folder. The default is in the user's data folder."""
    model: _Model = Field(None, repr=False)
    """The chat model: a LangChain model or a model string. The default is Gemini if a key is set."""
    extractor: _Model = Field(None, repr=False)
    """The model for background work. The default is `model` if one was given, else Gemini Flash-Lite."""
    embeddings: _Embeddings = Field(None, repr=False)
    """LangChain embeddings or a string. The default is the store's own; for a new store, Gemini or the local model."""
    reranker: _Reranker = Field(None, repr=False)
    """A LangChain document compressor, or "local" for the local cross-encoder."""
    consolidate: bool = True
    """Whether a model turns new messages into facts, relations and summaries."""
    extraction_instructions: str | None = None
    """The app's own rules on which facts to keep. They do not keep a message from being stored."""
    profile_schema: _ModelClass = None
    """A Pydantic class, or its name as "module:Class", whose fields the extractor keeps current for each user."""
    background: bool = True
    """Whether this process runs background work. Turn it off where `langgraph-memory worker` does."""
    system_prompt: str = "You are a helpful assistant. Answer in the user's language."
    """The start of the system message."""
    timezone: Annotated[str, BeforeValidator(check_timezone)] | None = None
    """The IANA time zone of users whose own is not known. The default is the machine's."""
    budget: NonNegativeInt = 1000
    """Tokens of memories for one turn. Later turns of a thread use about 30% of it unless the match is strong."""
    context_limit: Annotated[int, Field(ge=500)] = 8000
    """Tokens in a prompt. Past this limit, the thread's summary replaces its oldest turns."""
    grounded: bool = False
    """Answer only from memory, with citations."""
    cache_ttl: _Duration | None = None
    """How long an answer may be served again for the same question. The default is no cache."""
    ram_mb: NonNegativeInt = 128
    """Megabytes for the spaces that are searched in RAM. With 0, none is kept, and every search after a small
    space's first uses Chroma and the ledger."""
    stop_words: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_words)] = ()
    """Further words that keyword search ignores in queries."""
    mask: Literal["secrets", "personal", "off"] = "secrets"
    """What is masked in captured messages and in what goes to an embedder or extractor."""
    retention: dict[_RetentionKey, _Duration] = {}
    """How long a kind, or "threads", is kept; "acme/episodic" sets it for one tenant. The default is for ever."""
    embed_timeout: PositiveFloat = 10.0
    """Seconds that a query's embedding may take before recall goes on with keywords."""
    model_timeout: PositiveFloat = 60.0
    """Seconds for one call to Gemini or to the extractor."""
    backlog_per_minute: PositiveInt = 30
    """Extractor calls a minute for messages that were stored with no model."""
    postgres_url: SecretStr | None = None
    """Keep the ledger and the checkpoints in Postgres. It needs `chroma_url` too."""
    chroma_url: str | None = None
    """Use a Chroma server (`http://host:8000`), or Chroma Cloud (`cloud`)."""
    agent_search: str | None = None
    """An Agent Search data store to recall from as well, by its full resource name."""


def load_settings(**given: Any) -> Settings:
    """Take each setting from its argument or, if that is missing or `None`, from the environment."""
    for name in given:
        if name not in Settings.model_fields:
            similar = get_close_matches(name, Settings.model_fields, n=1)
            hint = f" Did you mean {similar[0]!r}?" if similar else ""
            raise UsageError(f"{name!r} is not a setting.{hint}")
    if given.get("path") in ("", ":memory:"):
        raise UsageError(f"path={given['path']!r} is not a folder. For a throw-away store, pass a temporary folder.")
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        source = name if given.get(name) is not None else f"LANGGRAPH_MEMORY_{name.upper()}"
        reason = problem["msg"].removeprefix("Value error, ").removesuffix(".")
        # Pydantic's error is not chained, because it quotes the value, which may hold a password.
        raise UsageError(f"{source} is not valid: {reason}.") from None
    except SettingsError as error:
        raise UsageError(f"A LANGGRAPH_MEMORY_* variable is not valid JSON: {error}") from error
    if settings.postgres_url and not settings.chroma_url:
        raise UsageError("postgres_url needs chroma_url too: machines that share a ledger must share its index.")
    return settings
