import json
import re
import shutil
import string
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import assume, given, settings, strategies as st
from scipy.special import erf, softmax
from sklearn.feature_extraction.text import TfidfVectorizer

import foldwise as fw
from foldwise.engines.character_counts import count_class
from foldwise.steps.text import sentence_model, terms
from foldwise.steps.text.embed import EmbeddingKernel
from foldwise.steps.text.model_files import MEAN_POOLING, ModelFiles
from foldwise.steps.text.tfidf import leading_directions
from tests.tables import real_table

quick = settings(max_examples=60, deadline=None, derandomize=True)
texts = st.lists(st.none() | st.text("abAB1_ .-\t\x1c\x00éΣß²\xa0😀", max_size=14) | st.text("abC ", max_size=9))
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"


def table(values):
    return pl.DataFrame({"t": values}, schema={"t": pl.String})


def fitted(step, values):
    return fw.Recipe([step], output="numpy").fit(table(values))


@quick
@given(texts, texts, st.booleans(), st.sampled_from([(1, 1), (1, 3), (2, 2), (3, 4), (5, 6)]), st.booleans())
def test_tfidf_equals_scikit_learn_in_batches_and_rows(training, later, characters, ngrams, sublinear):
    peer = TfidfVectorizer(analyzer="char_wb" if characters else "word", ngram_range=ngrams, sublinear_tf=sublinear)
    assume(any(peer.build_analyzer()(text or "") for text in training))
    peer.fit([text or "" for text in training])
    recipe = fitted(fw.Tfidf("t", "characters" if characters else "words", ngrams, sublinear=sublinear), training)
    later = [*later, *training]
    expected = peer.transform([text or "" for text in later]).toarray()
    np.testing.assert_allclose(recipe.transform(table(later)), expected, atol=1e-12)
    np.testing.assert_allclose([recipe.transform_one({"t": text}) for text in later], expected, atol=1e-12)


def test_tfidf_of_real_messages_equals_scikit_learn():
    messages = real_table("sms_spam").select("text")
    peer, recipe = TfidfVectorizer(min_df=2), fw.Recipe([fw.Tfidf("text", min_count=2)], output="sparse")
    assert abs(recipe.fit_transform(messages) - peer.fit_transform(messages["text"])).max() < 1e-12
    assert recipe.get_feature_names_out().tolist() == [f"text_{term}" for term in peer.get_feature_names_out()]


@pytest.mark.parametrize("analyzer", ["words", "characters"])
def test_tfidf_does_not_depend_on_how_texts_are_cut_into_pieces(analyzer, monkeypatch):
    messages = [None, "", *real_table("sms_spam")["text"].head(300), "", None]
    step = fw.Tfidf("t", analyzer, (1, 2), max_features=200)
    whole = fitted(step, messages).transform(table(messages))
    monkeypatch.setattr(terms, "PIECE_BYTES", 1_000)
    assert np.array_equal(fitted(step, messages[::-1]).transform(table(messages[::-1]))[::-1], whole)


def test_reduction_finds_faint_directions_and_no_others():
    random = np.random.default_rng(0)
    sizes = 10.0 ** -np.arange(5)
    for shape in [(30, 200), (200, 30)]:
        left, right = (np.linalg.qr(random.normal(size=(length, 5)))[0] for length in shape)
        directions = leading_directions(sp.csr_matrix(left * sizes @ right.T), 8, seed=0)
        np.testing.assert_allclose(abs(right.T @ directions), np.eye(5), atol=1e-3)


def test_the_most_frequent_terms_are_kept_and_ties_go_by_spelling():
    recipe = fitted(fw.Tfidf("t", max_features=2), ["zz zz yy", "xx ww"])
    assert recipe.get_feature_names_out().tolist() == ["t_ww", "t_zz"]
    assert fitted(fw.Tfidf("t", min_count=0.6), ["aa bb", "bb"]).get_feature_names_out().tolist() == ["t_bb"]


@pytest.mark.parametrize("analyzer", ["words", "characters"])
def test_reduction_keeps_as_much_as_an_exact_decomposition(analyzer):
    titles = real_table("employee_salaries")["employee_position_title"].head(600)
    exact = np.linalg.svd(fitted(fw.Tfidf("t", analyzer), titles).transform(table(titles)), compute_uv=False)
    reduced = fitted(fw.Tfidf("t", analyzer, components=10), titles).transform(table(titles))
    np.testing.assert_allclose(np.linalg.norm(reduced, axis=0), exact[:10], rtol=0.01)


def test_a_misspelt_label_lands_beside_the_right_one():
    labels = ["Police Officer", "Bus Operator", "Firefighter", "Librarian"]
    recipe = fitted(fw.Tfidf("t", "characters", components=30), labels * 3)
    known, misspelt = (recipe.transform(table(x)) for x in (labels, ["polise oficer", "BUS OPERATER", "fire fighter"]))
    assert known.shape == (4, 4)
    assert (misspelt @ known.T).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("nothing", [np.nan, None, "", "?"])
@pytest.mark.parametrize("options", [{}, {"components": 3}, {"analyzer": "characters", "min_count": 5}])
def test_a_column_without_terms_gives_no_features(nothing, options):
    recipe = fw.Recipe([fw.Tfidf("t", **options)]).fit(pd.DataFrame({"t": [nothing] * 2, "x": [1, 2]}))
    assert recipe.transform({"t": ["now filled"], "x": [3]}).rows() == [(3,)]


@quick
@given(texts.filter(len))
def test_statistics_equal_counts_by_hand(values):
    def counts(text):
        kinds = [unicodedata.category(letter) for letter in text]
        words = [word for word in re.split("[ \t\xa0]", text) if word]
        signs = sum(letter in string.punctuation for letter in text)
        return [len(text), len(words), kinds.count("Nd"), kinds.count("Lu"), signs]

    recipe, expected = fitted(fw.TextStats("t"), values), [counts(text or "") for text in values]
    assert recipe.transform(table(values)).tolist() == expected
    assert [recipe.transform_one({"t": text}).tolist() for text in values] == expected


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (fw.Tfidf("x"), "'x' should hold text"),
        (fw.Tfidf("t", ngrams=(2, 1)), "ngrams"),
        (fw.Tfidf("t", ngrams=2), "ngrams"),
        (fw.Tfidf("t", components=0), "components"),
        (fw.Tfidf("t", min_count=-1), "min_count"),
        (fw.TextStats("t", "vowels"), "stats must be"),
    ],
)
def test_bad_options_are_named(step, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.Recipe([step]).fit({"t": ["some text"], "x": [1]})


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setattr(sentence_model, "find_spec", lambda name: None)
    with pytest.raises(fw.FoldwiseError, match=r'pip install "\.\[embeddings\]"'):
        fitted(fw.Embed("t", "any/model"), ["text"])


@pytest.fixture(scope="module")
def download():
    pytest.importorskip("onnxruntime")
    return pytest.importorskip("huggingface_hub").hf_hub_download


def mini_lm_in_numpy(path, ids):
    """The published network, from its published weights."""
    with path.open("rb") as file:
        header = json.loads(file.read(size := int.from_bytes(file.read(8), "little")))

    def tensor(name):
        return np.memmap(
            path, np.float32, "r", 8 + size + header[name]["data_offsets"][0], tuple(header[name]["shape"])
        )

    def linear(x, name):
        return x @ tensor(f"{name}.weight").T + tensor(f"{name}.bias")

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * tensor(f"{name}.LayerNorm.weight") + tensor(f"{name}.LayerNorm.bias")

    lookups = {"word": ids, "position": range(len(ids)), "token_type": 0}
    x = norm(sum(tensor(f"embeddings.{kind}_embeddings.weight")[at] for kind, at in lookups.items()), "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(6)):
        query, key, value = (
            linear(x, f"{layer}.attention.self.{part}").reshape(-1, 12, 32).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        heard = (softmax(query @ key.swapaxes(1, 2) / 32**0.5, -1) @ value).swapaxes(0, 1).reshape(x.shape)
        x = norm(x + linear(heard, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = linear(x, f"{layer}.intermediate.dense")
        x = norm(x + linear(wide * (1 + erf(wide / 2**0.5)) / 2, f"{layer}.output.dense"), f"{layer}.output")
    return x.mean(0) / np.linalg.norm(x.mean(0))


def test_embeddings_equal_the_published_model(download):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(download(MINI_LM, "tokenizer.json"))
    tokenizer.padding = tokenizer.truncation = None
    sentences = ["The parcel never arrived.", "Très cher! " + "word " * 300]
    for sentence, found in zip(sentences, fitted(fw.Embed("t"), sentences).transform(table(sentences)), strict=True):
        *ids, end = tokenizer.compile().encode(sentence).ids
        expected = mini_lm_in_numpy(Path(download(MINI_LM, "model.safetensors")), [*ids[:255], end])
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_embeddings_are_alike_in_meaning_and_exact_in_any_batch(download):
    sentences = ["The parcel never arrived.", "My delivery is missing", "I love this song", None, " "]
    recipe = fitted(fw.Embed("t"), sentences)
    found = recipe.transform(table(sentences))
    assert found[0] @ found[1] > found[0] @ found[2] + 0.3
    assert not found[3:].any()
    assert np.array_equal([recipe.transform_one({"t": text}) for text in sentences], found)


def test_texts_of_one_length_get_the_bits_that_each_gets_alone(download):
    sentences = [f"{number} parcels{' are late' * (number % 5)}" for number in range(40)]
    recipe = fitted(fw.Embed("t"), sentences)
    assert np.array_equal([recipe.transform_one({"t": text}) for text in sentences], recipe.transform(table(sentences)))


def test_a_network_that_mixes_its_batch_gets_one_text_at_a_time():
    tokenizer = SimpleNamespace(encode=lambda text: SimpleNamespace(ids=list(text.encode())))
    session = SimpleNamespace(
        get_inputs=lambda: [SimpleNamespace(name="input_ids", shape=["batch", "tokens"])],
        run=lambda _, given: [np.dstack([ids := given["input_ids"], np.full(ids.shape, ids.max())])],
    )
    model = sentence_model.SentenceModel(tokenizer, session, "pooling_mode_mean_tokens", "").probed()
    assert np.array_equal(model.embed(["ab", "yz"])[0], model.embed(["ab"])[0])


def test_a_model_in_a_folder_must_not_change_after_fit(download, tmp_path):
    with pytest.raises(fw.FoldwiseError, match=r"found no tokenizer\.json"):
        fitted(fw.Embed("t", str(tmp_path)), ["text"])
    for file in ("tokenizer.json", "onnx/model.onnx"):
        shutil.copy(download(sentence_model.ONNX_BUILDS[MINI_LM], file), tmp_path / file.removeprefix("onnx/"))
    fw.save(fitted(fw.Embed("t", str(tmp_path)), ["text"]), tmp_path / "recipe.fw")
    loaded, row = fw.load(tmp_path / "recipe.fw"), {"t": "Some text"}
    np.testing.assert_allclose(loaded.transform_one(row), fitted(fw.Embed("t"), ["text"]).transform_one(row), atol=1e-6)
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 3}')
    sentence_model.open_model.cache_clear()
    with pytest.raises(fw.FoldwiseError, match="has changed since fit"):
        loaded.transform_one(row)


@quick
@given(
    st.lists(st.none() | st.text("ab 1é😀", max_size=150), min_size=4),
    st.sampled_from(["[a-b]", "[^ ]+", "[^a]", "[ -~]+", "[aé]", "[^ é]+", "[b😀]+"]),
)
def test_a_class_is_counted_in_any_slice_as_a_regular_expression_would(values, pattern):
    found = count_class(pa.array(values, pa.large_string())[1:-1], pattern)
    np.testing.assert_array_equal(found, [np.nan if x is None else len(re.findall(pattern, x)) for x in values[1:-1]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("यह फिल्म बहुत अच्छी है।", ["यह", "फिल्म", "बहुत", "अच्छी", "है"]),
        ("நல்ல படம்", ["நல்ல", "படம்"]),
        ("كِتَاب جَيِّد", ["كِتَاب", "جَيِّد"]),
        ("Cafe\u0301 café", ["café"]),
        ("很好看 iPhone壳", ["很", "好", "看", "很好", "好看", "iphone", "壳"]),
        ("ดีมาก", ["ดีม", "มา", "าก"]),
        ("물 주세요", ["물", "주세요"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    recipe = fitted(fw.Tfidf("t"), [text, None])
    assert sorted(recipe.get_feature_names_out()) == sorted(f"t_{unicodedata.normalize('NFC', x)}" for x in words)
    np.testing.assert_allclose(recipe.transform_one({"t": text}), recipe.transform(table([text]))[0])


def test_an_analyzer_from_a_version_1_file_keeps_its_terms():
    text = "यह फिल्म बहुत 很好看"
    assert terms.Analyzer(False, 1, 1).terms(text) == TfidfVectorizer().build_analyzer()(text)


def test_statistics_count_any_script():
    values = ["Привет, Мир!", "很好看。ok", "१२ फिल्म।"]
    expected = [[12, 2, 0, 2, 2], [6, 4, 0, 0, 1], [9, 2, 2, 0, 1]]
    assert fitted(fw.TextStats("t"), values).transform(table(values)).tolist() == expected


def test_word_flags_reach_labels_that_were_never_seen():
    recipe = fitted(fw.WordFlags("t"), ["Police Officer II", "Fire Officer II", "Police Aide", None])
    assert recipe.get_feature_names_out().tolist() == ["t_has_ii", "t_has_officer", "t_has_police"]
    assert recipe.transform(table(["OFFICERS III", "aide ii", None])).tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


def folder_of(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(json.dumps(content))
    return ModelFiles(str(path))


@pytest.mark.parametrize(
    "settings",
    [{"pooling_mode": "cls"}, {"pooling_mode": ["cls"]}, {"pooling_mode_cls_token": True, MEAN_POOLING: False}],
)
def test_pooling_is_read_in_its_old_and_new_forms(settings, tmp_path):
    modules = [{"type": "sentence_transformers.models.Pooling", "path": "2_Pooling"}]
    with pytest.raises(fw.FoldwiseError, match="has no 2_Pooling"):
        folder_of(tmp_path, {"modules.json": modules}).pooling()
    assert folder_of(tmp_path, {"2_Pooling/config.json": settings}).pooling() == "pooling_mode_cls_token"
    with pytest.raises(fw.FoldwiseError, match="cannot run"):
        folder_of(tmp_path, {"2_Pooling/config.json": {"pooling_mode": "weightedmean"}}).pooling()


def test_the_token_limit_is_the_models_own(tmp_path):
    unlimited = {"tokenizer_config.json": {"model_max_length": 1e30}, "config.json": {"max_position_embeddings": 514}}
    assert folder_of(tmp_path, unlimited).max_tokens() == 514
    assert folder_of(tmp_path, {"tokenizer_config.json": {"model_max_length": 512}}).max_tokens() == 512
    assert folder_of(tmp_path, {"sentence_bert_config.json": {"max_seq_length": 128}}).max_tokens() == 128


def test_a_failed_download_is_not_taken_for_a_missing_file(download, monkeypatch):
    import huggingface_hub

    def fail(*args, **options):
        raise huggingface_hub.errors.LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(fw.FoldwiseError, match="could not download"):
        ModelFiles("some/model").pooling()


def test_the_commit_is_pinned_and_a_version_1_fit_keeps_its_settings(download):
    learned = fitted(fw.Embed("t"), ["text"]).describe("learned")
    assert learned.filter(name="revision")["text"].item() == Path(download(MINI_LM, "tokenizer.json")).parent.name
    earlier = sentence_model.open_model(MINI_LM, (None, None), MEAN_POOLING, 256)
    assert EmbeddingKernel(MINI_LM, earlier.checksum, earlier.width)._model().checksum == earlier.checksum
