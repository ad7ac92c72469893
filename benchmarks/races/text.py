from functools import cache, partial

import numpy as np
import polars as pl
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from skrub import ApplyToCols, StringEncoder
from tokenizers import Tokenizer, Truncation

import foldwise as fw
from benchmarks.harness import resampled
from benchmarks.race import Native, Race

TITLE = "employee_position_title"
MINI_LM = "Xenova/all-MiniLM-L6-v2"
COUNTED = [r"\S+", "[0-9]", "[A-Z]", "[[:punct:]]"]


def messages(rows):
    """A real message and the start of another: resampling alone would reward work that is done once a text."""
    text = pl.col("text")
    return resampled("sms_spam", rows).select(text + " " + text.shuffle(seed=0).str.head(20))


def on_text(*transformers):
    return make_column_transformer((make_pipeline(*transformers), "text"), sparse_threshold=1)


def against_scikit_learn(name, step, *peer):
    output = None if step.components else "sparse"
    return Race(name, messages, [step], {"scikit-learn": on_text(*peer)}, output=output, most_rows=50_000)


def statistics_in_polars(X, y):
    text = pl.col("text")
    return X.select(text.str.len_chars(), *(text.str.count_matches(pattern).alias(pattern) for pattern in COUNTED))


@cache
def mini_lm():
    tokenizer = Tokenizer.from_file(hf_hub_download(MINI_LM, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, Truncation(256)
    return tokenizer.compile(), InferenceSession(hf_hub_download(MINI_LM, "onnx/model.onnx"))


def embeddings_in_batches(X, y):
    """As sentence-transformers batches them: sorted by length, and padded 32 at a time."""
    tokenizer, session = mini_lm()
    encoded = [tokenizer.encode(text).ids for text in X["text"]]
    order, vectors = np.argsort([len(ids) for ids in encoded]), np.empty((len(X), 384))
    for rows in np.split(order, range(32, len(order), 32)):
        ids = np.array([encoded[row] + [0] * (len(encoded[rows[-1]]) - len(encoded[row])) for row in rows])
        mask = (ids > 0).astype(np.int64)
        (tokens,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
        vectors[rows] = np.einsum("btv,bt->bv", tokens, mask.astype(np.float32))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


RACES = [
    Race(
        "Embed",
        messages,
        [fw.Embed("text", MINI_LM)],
        {"ONNX Runtime": Native("polars", embeddings_in_batches)},
        most_rows=300,
    ),
    against_scikit_learn("Tfidf, words", fw.Tfidf("text"), TfidfVectorizer(max_features=10_000)),
    against_scikit_learn(
        "Tfidf, word pairs", fw.Tfidf("text", ngrams=(1, 2)), TfidfVectorizer(max_features=10_000, ngram_range=(1, 2))
    ),
    against_scikit_learn(
        "Tfidf, characters",
        fw.Tfidf("text", "characters"),
        TfidfVectorizer(max_features=10_000, analyzer="char_wb", ngram_range=(3, 4)),
    ),
    against_scikit_learn(
        "Tfidf, reduced", fw.Tfidf("text", components=30), TfidfVectorizer(max_features=10_000), TruncatedSVD(30)
    ),
    Race(
        "Tfidf, labels",
        partial(resampled, "employee_salaries", columns=[TITLE]),
        [fw.Tfidf(TITLE, "characters", components=30)],
        {"skrub": ApplyToCols(StringEncoder())},
        most_rows=50_000,
    ),
    Race(
        "TextStats",
        messages,
        [fw.TextStats("text")],
        {"Polars": Native("polars", statistics_in_polars)},
        most_rows=500_000,
    ),
]
