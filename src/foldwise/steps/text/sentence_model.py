"""Finding a sentence model's files, on the Hugging Face Hub or in a folder, and running it on one text."""

import functools
import hashlib
import json
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.values import Floats
from foldwise.steps.own_code.foreign import blaming

# Where to find the network when a model's own repository offers no ONNX build.
ONNX_BUILDS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
USUAL_TOKENS = 256
_POOLING = {
    "pooling_mode_mean_tokens": lambda tokens: tokens.mean(axis=0),
    "pooling_mode_cls_token": lambda tokens: tokens[0],
    "pooling_mode_max_tokens": lambda tokens: tokens.max(axis=0),
    "pooling_mode_lasttoken": lambda tokens: tokens[-1],
}


@dataclass(frozen=True, eq=False)
class SentenceModel:
    tokenizer: Any
    session: Any
    inputs: tuple[str, ...]
    pooling: str
    checksum: str

    def embed(self, text: str) -> Floats:
        ids = np.array([self.tokenizer.encode(text).ids], np.int64)
        offered = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self.session.run(None, {name: offered[name] for name in self.inputs})[0][0].astype(np.float64)
        vector = _POOLING[self.pooling](np.atleast_2d(tokens))
        return vector / (np.linalg.norm(vector) or 1)


@functools.lru_cache(maxsize=4)
def open_model(source: str) -> SentenceModel:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise FoldwiseError('embeddings need an extra. In a clone of foldwise, run: pip install ".[embeddings]"')
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    vocabulary = _find(source, "tokenizer.json")
    network = vocabulary and (_find(source, "onnx/model.onnx") or _find(source, "model.onnx"))
    if vocabulary and not network and source in ONNX_BUILDS:
        network = _find(ONNX_BUILDS[source], "onnx/model.onnx")
    if not (vocabulary and network):
        lacking = "onnx/model.onnx or model.onnx" if vocabulary else "tokenizer.json"
        raise FoldwiseError(f"found no {lacking} for the model {source!r}, in a folder or on the Hugging Face Hub.")
    most_tokens = _settings(source, "sentence_bert_config.json").get("max_seq_length", USUAL_TOKENS)
    pooling = _pooling(source)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # texts run side by side instead
    with blaming(f"opening the model {source!r}"):
        tokenizer = Tokenizer.from_file(str(vocabulary))
        tokenizer.padding, tokenizer.truncation = None, Truncation(most_tokens)
        session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        inputs = tuple(wanted.name for wanted in session.get_inputs())
        checksum = _checksum([vocabulary, network], pooling, most_tokens)
        model = SentenceModel(tokenizer.compile(), session, inputs, pooling, checksum)
        model.embed("a")
    return model


def _pooling(source: str) -> str:
    """Refuses layers after the network that would otherwise be left out unnoticed."""
    layers = {layer["type"].rpartition(".")[2] for layer in _settings(source, "modules.json")}
    modes = [mode for mode, used in _settings(source, "1_Pooling/config.json").items() if used and "_mode_" in mode]
    if len(modes) > 1 or not set(modes) <= _POOLING.keys() or not layers <= {"Transformer", "Pooling", "Normalize"}:
        raise FoldwiseError(f"the model {source!r} has layers or a kind of pooling that Embed cannot run.")
    return modes[0] if modes else "pooling_mode_mean_tokens"


def _find(source: str, file: str) -> Path | None:
    if Path(source).is_absolute():
        return path if (path := Path(source, file)).is_file() else None
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        # The cache comes first, so that a model neither changes nor needs the network once it has been used.
        found = try_to_load_from_cache(source, file) or hf_hub_download(source, file)
        return Path(found) if isinstance(found, str) else None  # the cache also knows files that do not exist
    except (errors.EntryNotFoundError, errors.RepositoryNotFoundError, errors.HFValidationError):
        return None
    except OSError as error:
        raise FoldwiseError(f"could not download {file} of the model {source!r}: {error}") from error


def _settings(source: str, file: str) -> Any:
    path = _find(source, file)
    with blaming(f"reading {file} of the model {source!r}"):
        return json.loads(path.read_bytes()) if path else {}


def _checksum(files: list[Path], *settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
