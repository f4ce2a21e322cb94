"""Fetches a transformer encoder and converts it, once, to an int8 ONNX model in the user's cache folder."""

from __future__ import annotations

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from langgraph_memory.errors import ModelError
from langgraph_memory.models.tokenizing import convert_tokenizer

_FORMAT = 4
"""This is part of a converted folder's name, so raising it makes every model convert again."""
_REVISIONS = {
    "ibm-granite/granite-embedding-311m-multilingual-r2": "44399559930365213510b1ee2eb15ded83374f0e",
    "ibm-granite/granite-embedding-97m-multilingual-r2": "d0638e6c9b1f30388df3fd3187951b547c422883",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1": "1427fd652930e4ba29e8149678df786c240d8825",
}
"""The built-in models are pinned. If one changed upstream, its new vectors would not fit those that are stored."""
_POOLING = "1_Pooling/config.json"
_SETTINGS_FILES = ("config.json", "modules.json", "sentence_bert_config.json", _POOLING)
_LARGE_FILES = ("model.safetensors", "tokenizer.json")
_TYPES = ("bert", "xlm-roberta", "modernbert")
_ACTIVATIONS = ("gelu", "gelu_new", "relu", "silu")
_POOLING_MODES = {"cls": "cls", "cls_token": "cls", "mean": "mean", "mean_tokens": "mean"}
"""The ways of pooling that `Encoder` has, under each name that Sentence Transformers has given them."""
_MODULES = ("Transformer", "Pooling", "Normalize")
_USE_AN_OBJECT = "Pass it as a LangChain object instead of by name."
_MOST_TOKENS = 512
_ROBERTA_NAMES = {"roberta.": "bert.", "classifier.dense.": "pooler.dense.", "classifier.out_proj.": "classifier."}
"""The parts of RoBERTa's weight names that BERT spells in another way."""
_KEPT_AS_ARRAYS = {
    "positions": "embeddings.position_embeddings.weight",
    "types": "embeddings.token_type_embeddings.weight",
    "pooler": "pooler.dense.weight",
    "pooler_bias": "pooler.dense.bias",
    "classifier": "classifier.weight",
    "classifier_bias": "classifier.bias",
}
"""The weights that are applied before or after the graph, where a model has them."""


def ensure_converted(model: str) -> Path:
    """Return the folder of the converted `model`, making it on first use.

    `model` is an absolute folder, or a Hugging Face repository with an optional `@revision`.
    """
    # A model in a local folder is converted again when its weights change.
    is_folder = Path(model).is_absolute()
    version = Path(model, "model.safetensors").stat().st_mtime_ns if is_folder else _REVISIONS.get(model)
    digest = hashlib.sha256(f"{_FORMAT} {model} {version}".encode()).hexdigest()[:12]
    folder = user_cache_path("langgraph-memory") / "models" / f"{Path(model).name}-{digest}"
    if folder.exists():
        return folder

    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            draft = Path(f"{folder}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            _convert(model, draft)
            draft.rename(folder)
    return folder


def _fetch(model: str, *files: str) -> Path:
    """Download those of the files that the model has, and return their folder. Offline, the hub's cache serves."""
    if Path(model).is_absolute():
        return Path(model)

    from huggingface_hub import snapshot_download

    repository, _, revision = model.partition("@")
    return Path(snapshot_download(repository, revision=revision or _REVISIONS.get(model), allow_patterns=list(files)))


def _download(model: str) -> tuple[Path, dict[str, Any]]:
    """Return the folder that has all of the model's files, and the model's config.

    The settings come before the weights. Offline, a cache that has the weights therefore lacks a settings file only if
    the model has none, and not because a download was cut short.
    """
    settings = _fetch(model, *_SETTINGS_FILES)
    _check_architecture(model, json.loads((settings / "config.json").read_bytes()))
    _check_modules(model, settings)
    _pooling_mode(model, settings)  # A model that cannot be used is refused before its weights are downloaded.
    source = _fetch(model, *_SETTINGS_FILES, *_LARGE_FILES)
    if _needs_pooling_file(model, source) and not (source / _POOLING).exists():
        raise ModelError(f"The copy of {model} in {source} lacks {_POOLING}. Connect to huggingface.co to complete it.")
    return source, _read_json(source / "config.json")


def _needs_pooling_file(model: str, source: Path) -> bool:
    """Another program may have cached only a part of a model. With a guess at its pooling, all vectors would be off."""
    is_builtin_embedder = model in _REVISIONS and not model.startswith("cross-encoder/")
    modules = source / "modules.json"
    return is_builtin_embedder or (modules.exists() and f'"{Path(_POOLING).parent}"' in modules.read_text("utf-8"))


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _convert(model: str, folder: Path) -> None:
    """Write the graphs, the arrays around it, the tokenizer, and `about.json`, which says how to read the output."""
    from langgraph_memory.models.encoder_graph import (
        build_bert,
        build_modernbert,
        build_overflow_trial,
        quantize,
        save_graph,
    )

    source, config = _download(model)
    weights = _read_weights(source / "model.safetensors", config)

    stated_length = _read_json(source / "sentence_bert_config.json").get("max_seq_length")
    max_tokens = min(stated_length or config["max_position_embeddings"], _MOST_TOKENS)
    first_token = _pooling_mode(model, source) == "cls"
    (folder / "about.json").write_text(json.dumps({"max_tokens": max_tokens, "first_token": first_token}), "utf-8")
    convert_tokenizer(source, folder)

    if config["model_type"] == "modernbert":
        graph, words = build_modernbert(weights, config, max_tokens), weights["embeddings.tok_embeddings.weight"]
    else:
        graph, words = build_bert(weights, config), weights["embeddings.word_embeddings.weight"]
    save_graph(graph, folder / "encoder.onnx")
    (folder / "trial.onnx").write_bytes(build_overflow_trial())
    word_values, word_scales = quantize(words)
    arrays: dict[str, Any] = {"words": word_values, "word_scales": word_scales}
    arrays |= {name: weights[stored] for name, stored in _KEPT_AS_ARRAYS.items() if stored in weights}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def _check_architecture(model: str, config: dict[str, Any]) -> None:
    activation = config.get("hidden_activation") or config.get("hidden_act")
    positions = config.get("position_embedding_type", "absolute")
    if config.get("model_type") not in _TYPES or positions != "absolute" or activation not in _ACTIVATIONS:
        raise ModelError(f"{model} is not a plain BERT, XLM-RoBERTa or ModernBERT model. {_USE_AN_OBJECT}")


def _check_modules(model: str, source: Path) -> None:
    """Refuse a model that has further layers, such as a dense one after its pooling."""
    listed = source / "modules.json"
    for module in json.loads(listed.read_bytes()) if listed.exists() else ():
        name = module["type"].rpartition(".")[2]
        if name not in _MODULES:
            raise ModelError(f"{model} has a {name} module, which is not implemented. {_USE_AN_OBJECT}")


def _pooling_mode(model: str, source: Path) -> str:
    """How the tokens' vectors become the text's: "cls" takes the first, and "mean", the default, their mean."""
    settings = _read_json(source / _POOLING)
    flags = [
        key.removeprefix("pooling_mode_") for key, on in settings.items() if key.startswith("pooling_mode_") and on
    ]
    stated = settings.get("pooling_mode") or flags or "mean"
    name = stated if isinstance(stated, str) else " and ".join(stated)
    if name not in _POOLING_MODES:
        raise ModelError(
            f"{model} pools its tokens by {name}, and only the first token or the mean is implemented. {_USE_AN_OBJECT}"
        )
    return _POOLING_MODES[name]


def _read_weights(file: Path, config: dict[str, Any]) -> dict[str, Any]:
    """Read a model's weights as float32. RoBERTa's are named and laid out as BERT's are."""
    import ml_dtypes  # noqa: F401  # Importing this teaches NumPy bfloat16, in which some models are published.
    from safetensors.numpy import load_file

    weights = {}
    for name, array in load_file(file).items():
        for roberta_part, bert_part in _ROBERTA_NAMES.items():
            name = name.replace(roberta_part, bert_part)
        weights[name.removeprefix("bert.")] = array.astype(np.float32, copy=False)
    if config["model_type"] == "xlm-roberta":  # Its positions are counted from just after the padding token's id.
        positions = _KEPT_AS_ARRAYS["positions"]
        weights[positions] = weights[positions][config["pad_token_id"] + 1 :]
    return weights
