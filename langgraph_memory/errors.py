"""The package's exceptions. Misuse derives from `UsageError`, a failure of a part from `OperationError`."""


class LangGraphMemoryError(Exception):
    """The base of every error that this package raises."""


class UsageError(LangGraphMemoryError, ValueError):
    """The call cannot work as it was made. Nothing was changed."""


class MissingUserError(UsageError):
    """Memory was used without saying whose it is."""


class AccessError(UsageError, PermissionError):
    """The thread or memory belongs to someone else."""


class NotFoundError(UsageError, LookupError):
    """No memory with this id is within the handle's reach."""


class ConflictError(UsageError):
    """The memory has been changed since the caller read it."""


class LimitError(UsageError):
    """The input is past a stated limit."""


class EmbedderMismatchError(UsageError):
    """The store's vectors come from another embedder."""


class MissingExtraError(UsageError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the '{extra}' extra. In the project's folder, run: pip install '.[{extra}]'")


class OperationError(LangGraphMemoryError, RuntimeError):
    """A part that memory depends on failed. It is a `RuntimeError` so that Studio shows its message."""


class StorageError(OperationError):
    """The ledger, the checkpoints or the index could not be read or written."""


class FormatVersionError(StorageError):
    """The store was written by a newer release, and was left untouched."""


class ModelError(OperationError):
    """A chat model or an embedder failed, or gave an unusable answer."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """Seconds that the provider asked us to wait, if it limited our rate."""
