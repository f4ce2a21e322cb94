"""The environment variables that the server needs from the client that starts it."""

import os

_ALWAYS_PASSED = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_GIVEN_AS_ARGUMENTS = ("LANGGRAPH_MEMORY_PATH", "LANGGRAPH_MEMORY_USER")
_STORAGE_PREFIXES = ("LANGGRAPH_MEMORY_", "CHROMA_", "PGPASS", "PGSSL")
_EMBEDDER_PREFIXES = ("GOOGLE_", "OPENAI_", "AZURE_", "AWS_", "COHERE_", "MISTRAL_", "OLLAMA_", "HF_TOKEN")
"""These cover the providers that an embedder can be named by."""


def _relevant_names() -> set[str]:
    return {name for name in os.environ if name.startswith(_STORAGE_PREFIXES + _EMBEDDER_PREFIXES)}


def variables_to_pass() -> list[str]:
    """Name Gemini's keys, and the settings and credentials in this shell that the server may need."""
    return [*_ALWAYS_PASSED, *sorted(_relevant_names().difference(_ALWAYS_PASSED, _GIVEN_AS_ARGUMENTS))]


def drop_empty_variables() -> None:
    """Gemini CLI passes a variable that is not set as an empty one, which an SDK would take for a path or a profile."""
    for name in _relevant_names():
        if not os.environ[name]:
            del os.environ[name]
