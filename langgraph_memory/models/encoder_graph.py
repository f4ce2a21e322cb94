"""Builds a transformer encoder as an ONNX graph with int8 weights. The usual exporters would need PyTorch.

The graph takes `tokens`, the vectors that the caller has looked up for a batch of padded texts, and the texts' true
`lengths`. It gives `states`, one vector for each token. The lookup stays outside, so that the large table can be mapped
from disk.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper, save_model

from langgraph_memory.models.runtime import INT8_LIMIT, TRIAL_WIDTH, signed_weights_overflow

Weights = Mapping[str, NDArray[np.float32]]
Config = Mapping[str, Any]

_RUNTIME_OPS = "com.microsoft"
"""The domain of the fused operators that ONNX Runtime adds to the standard."""
_UINT8_ZERO = 128
_SMALLEST_PEAK = 1e-12
_OUT_OF_WINDOW = -1e4
"""Adding this to an attention score takes the token out of the softmax."""


def quantize(matrix: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """A matrix as int8, and for each row the factor that brings it back."""
    scales = np.abs(matrix).max(axis=1).clip(_SMALLEST_PEAK) / np.float32(INT8_LIMIT)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


def save_graph(graph: ModelProto, file: Path) -> None:
    """The weights get a file of their own, which the runtime maps. Inside the graph they would be copied twice."""
    weights = file.with_suffix(".weights")
    save_model(graph, file, save_as_external_data=True, location=weights.name)
    if weights.exists():  # Small tensors stay in the graph, and a tiny model has no others.
        # ONNX makes the file private, and an image may be built by one user and run by another.
        shutil.copymode(file, weights)


def _model(graph: Any) -> ModelProto:
    versions = [helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME_OPS, 1)]
    return helper.make_model(graph, opset_imports=versions, ir_version=9)


def build_overflow_trial() -> bytes:
    """The graph for `runtime.signed_weights_overflow`: one product with the largest signed weights."""
    shape = [TRIAL_WIDTH, TRIAL_WIDTH]
    weights = numpy_helper.from_array(np.full(shape, INT8_LIMIT, np.int8), "weights")
    inputs = [helper.make_tensor_value_info("x", TensorProto.UINT8, shape)]
    outputs = [helper.make_tensor_value_info("y", TensorProto.INT32, shape)]
    product = helper.make_node("MatMulInteger", ["x", "weights"], ["y"])
    trial: bytes = _model(helper.make_graph([product], "trial", inputs, outputs, [weights])).SerializeToString()
    return trial


class _Graph:
    """Collects operators and constants. Each method returns the name of the tensor that it adds."""

    def __init__(self, weights: Weights, config: Config) -> None:
        self._weights = weights
        self._heads = config["num_attention_heads"]
        self._epsilon = config.get("norm_eps") or config.get("layer_norm_eps", 1e-12)
        self._activation = config.get("hidden_activation") or config["hidden_act"]
        # Where signed weights overflow, the runtime would otherwise make them unsigned at every load.
        self._is_unsigned = signed_weights_overflow(build_overflow_trial())
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []

    def constant(self, value: Any) -> str:
        name = f"constant {len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind} {len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def norm(self, x: str, layer: str) -> str:
        parts = [self._weights.get(f"{layer}.{part}") for part in ("weight", "bias")]
        return self.op(
            "LayerNormalization", x, *(self.constant(p) for p in parts if p is not None), epsilon=self._epsilon
        )

    def dense(self, x: str, *layers: str, split: int = 1) -> list[str]:
        """Apply each linear layer to `x`. With `split`, a layer that holds several matrices gives one result for each.

        Each token is rounded to 8 bits on its own scale. So one token with huge values does not blur the others, and
        a text's vector does not depend on the rest of its batch.
        """
        peak = self.op("ReduceMax", self.op("Abs", x), self.constant([-1]))
        peak = self.op("Max", peak, self.constant(np.float32(_SMALLEST_PEAK)))
        step, zero = self.constant(np.float32(1 / INT8_LIMIT)), self.constant(np.uint8(_UINT8_ZERO))
        rounded = self.op("QuantizeLinear", self.op("Div", x, peak), step, zero)
        results = []
        for layer in layers:
            for matrix in np.split(self._weights[f"{layer}.weight"], split):
                values, scales = quantize(matrix)
                if self._is_unsigned:
                    unsigned = (values.T.astype(np.int16) + _UINT8_ZERO).astype(np.uint8)
                    inputs = [rounded, self.constant(unsigned), step, self.constant(scales), zero, zero]
                else:
                    inputs = [rounded, self.constant(values.T), step, self.constant(scales), zero]
                result = self.op("Mul", self.op("MatMulIntegerToFloat", *inputs, domain=_RUNTIME_OPS), peak)
                bias = self._weights.get(f"{layer}.bias")
                results.append(result if bias is None else self.op("Add", result, self.constant(bias)))
        return results

    def activate(self, x: str) -> str:
        if self._activation == "silu":
            return self.op("Mul", x, self.op("Sigmoid", x))
        if self._activation == "relu":
            return self.op("Relu", x)
        return self.op("Gelu", x, approximate="tanh" if self._activation == "gelu_new" else "none")

    def attend(self, query: str, key: str, value: str, score_bias: str = "") -> str:
        inputs = (query, key, value, "", "lengths", score_bias)
        return self.op("MultiHeadAttention", *inputs, num_heads=self._heads, domain=_RUNTIME_OPS)

    def model(self, states: str, width: int) -> ModelProto:
        per_token: list[str | int] = ["texts", "length", width]
        inputs = [
            helper.make_tensor_value_info("tokens", TensorProto.FLOAT, per_token),
            helper.make_tensor_value_info("lengths", TensorProto.INT32, ["texts"]),
        ]
        outputs = [helper.make_tensor_value_info("states", TensorProto.FLOAT, per_token)]
        nodes = [*self._nodes, helper.make_node("Identity", [states], ["states"])]
        return _model(helper.make_graph(nodes, "encoder", inputs, outputs, self._constants))


def build_bert(weights: Weights, config: Config) -> ModelProto:
    """BERT's encoder. The vectors that it is given must include those of each token's position and type."""
    graph = _Graph(weights, config)
    x = graph.norm("tokens", "embeddings.LayerNorm")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        query, key, value = graph.dense(x, *(f"{layer}.attention.self.{role}" for role in ("query", "key", "value")))
        (attended,) = graph.dense(graph.attend(query, key, value), f"{layer}.attention.output.dense")
        x = graph.norm(graph.op("Add", x, attended), f"{layer}.attention.output.LayerNorm")
        (widened,) = graph.dense(x, f"{layer}.intermediate.dense")
        (narrowed,) = graph.dense(graph.activate(widened), f"{layer}.output.dense")
        x = graph.norm(graph.op("Add", x, narrowed), f"{layer}.output.LayerNorm")
    return graph.model(x, config["hidden_size"])


def build_modernbert(weights: Weights, config: Config, max_tokens: int) -> ModelProto:
    """ModernBERT's encoder, which has rotary positions, and layers that attend only to the tokens nearby."""
    graph = _Graph(weights, config)
    positions = np.arange(max_tokens)
    head_width = config["hidden_size"] // config["num_attention_heads"]

    rotations = {}
    for reach in ("global", "local"):
        angles = np.outer(positions, config[f"{reach}_rope_theta"] ** (-np.arange(0, head_width, 2) / head_width))
        tables = [graph.constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]
        rotations[reach] = [graph.constant([0]), *tables]

    is_far = np.abs(positions[:, None] - positions) > config["local_attention"] // 2
    longest_window = graph.constant((is_far * np.float32(_OUT_OF_WINDOW))[None, None])
    length = graph.op("Shape", "tokens", start=1, end=2)
    corner = graph.op("Concat", length, length, axis=0)
    window = graph.op("Slice", longest_window, graph.constant([0, 0]), corner, graph.constant([2, 3]))

    x = graph.norm("tokens", "embeddings.norm")
    for number in range(config["num_hidden_layers"]):
        layer = f"layers.{number}"
        reach = "local" if number % config["global_attn_every_n_layers"] else "global"
        normed = graph.norm(x, f"{layer}.attn_norm") if number else x
        query, key, value = graph.dense(normed, f"{layer}.attn.Wqkv", split=3)
        query, key = (
            graph.op("RotaryEmbedding", each, *rotations[reach], domain=_RUNTIME_OPS) for each in (query, key)
        )
        context = graph.attend(query, key, value, window if reach == "local" else "")
        x = graph.op("Add", x, *graph.dense(context, f"{layer}.attn.Wo"))
        widened, gate = graph.dense(graph.norm(x, f"{layer}.mlp_norm"), f"{layer}.mlp.Wi", split=2)
        x = graph.op("Add", x, *graph.dense(graph.op("Mul", graph.activate(widened), gate), f"{layer}.mlp.Wo"))
    return graph.model(graph.norm(x, "final_norm"), config["hidden_size"])
