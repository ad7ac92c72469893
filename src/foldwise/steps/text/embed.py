"""Sentence embeddings from a pretrained model, through ONNX Runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import Kernel
from foldwise.program.expression import Expr
from foldwise.program.limits import check_dense
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.step import Outputs
from foldwise.program.values import Floats, Value, encode
from foldwise.steps.conversion import Conversion
from foldwise.steps.text.model_files import MEAN_POOLING
from foldwise.steps.text.sentence_model import SentenceModel, open_model
from foldwise.steps.text.stats import read_text
from foldwise.steps.text.terms import distinct_texts

# A version-1 file may have been fitted with mean pooling or 256 tokens in place of the model's own. Its checksum tells.
_SETTINGS_AT_FIT = [(None, None), (None, 256), (MEAN_POOLING, None), (MEAN_POOLING, 256)]


class Embed(Conversion):
    """Replaces a text by `<column>_embedding_1` and so on: a vector of length 1, or zeros for null or blank text.

    It needs the `embeddings` extra. A saved recipe holds the model's name, commit and checksum, not its weights.

    A loaded recipe downloads the recorded commit at its first `transform`, and raises if the files differ from those at
    fit. Where the default model's repository offers no ONNX file, the network comes from `Xenova/all-MiniLM-L6-v2`.

    Pooling and the token limit follow the model's sentence-transformers settings. Without those, tokens are averaged
    and text is cut at the limit of the tokenizer or the network. A model with layers after pooling is refused.

    A row gets the same bits in any batch. The network computes in single precision, so another kind of processor may
    differ in the last digits.

    Args:
        model: A name on the Hugging Face Hub, or a folder, with `tokenizer.json` and `onnx/model.onnx` or `model.onnx`.
        revision: A branch, tag or commit on the Hub. By default the cached one, or else the latest.
        keep_original: Leaves the column in place.

    Examples:
        >>> notes = pl.DataFrame({"note": ["The parcel came late."]})
        >>> fw.Recipe([fw.Embed("note")]).fit_transform(notes).shape
        (1, 384)
    """

    columns: Columns
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    revision: str | None = None

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        text, folder = read_text(name, x), Path(self.model).expanduser()
        source = str(folder.resolve()) if folder.is_dir() else str(self.model)
        model = open_model(source, (self.revision, None))
        scope.note(name, model=source, revision=model.revisions[0])
        kernel = EmbeddingKernel(source, model.checksum, model.width, *model.revisions)
        columns = kernel(text, step=scope.step, width=kernel.width).picks()
        return {f"{name}_embedding_{number}": column for number, column in enumerate(columns, 1)}


class EmbeddingKernel(Kernel):
    """The kernel that runs the sentence model used at fit, which the checksum of its files and settings confirms."""

    source: str
    checksum: str
    width: int
    revision: str | None = None
    network_revision: str | None = None

    def batch(self, values: Sequence[Value], tables: Mapping[str, Any]) -> Floats:
        model, texts = self._model(), encode(distinct_texts(values[0]))
        check_dense(len(texts.codes), 8 * self.width)
        vectors = np.zeros((len(texts.levels), self.width))
        filled = {level: text for level, text in enumerate(texts.levels.to_pylist()) if text and not text.isspace()}
        vectors[list(filled)] = model.embed(list(filled.values()))
        return vectors.take(texts.codes, axis=0)

    def _model(self) -> SentenceModel:
        for pooling, max_tokens in _SETTINGS_AT_FIT:
            model = open_model(self.source, (self.revision, self.network_revision), pooling, max_tokens)
            if model.checksum == self.checksum:
                return model
        raise FoldwiseError(f"Embed: the model {self.source!r} has changed since fit. Restore it, or fit again.")
