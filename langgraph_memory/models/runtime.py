"""The one way to import ONNX Runtime."""

import os
from typing import Any


def import_runtime() -> Any:
    # Otherwise the runtime reports usage to Microsoft, from a thread that also makes a forked child hang at exit.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime  # type: ignore[import-untyped]

    return onnxruntime
