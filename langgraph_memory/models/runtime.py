"""The one way to load a graph into ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

import numpy as np

INT8_LIMIT = 127
TRIAL_WIDTH = 64
_LARGEST_INPUT = 255


def open_session(graph: Path | bytes, *, make_unsigned: bool = False) -> Any:
    """Load a graph that runs on its caller's thread alone.

    `make_unsigned` converts signed weights. On a processor that does not need that, it halves the speed.
    """
    # Otherwise the runtime reports usage to Microsoft, from a thread that also makes a forked child hang at exit.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if make_unsigned:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def signed_weights_overflow(trial: Path | bytes) -> bool:
    """Run the graph from `build_overflow_trial`. Signed weights overflow on x86 processors without VNNI."""
    (result,) = open_session(trial).run(None, {"x": np.full((TRIAL_WIDTH, TRIAL_WIDTH), _LARGEST_INPUT, np.uint8)})
    return bool((result != TRIAL_WIDTH * _LARGEST_INPUT * INT8_LIMIT).any())
