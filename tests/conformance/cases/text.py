import foldwise as fw
from tests.conformance.suite import Case

ONLY_TEXT = fw.Keep(["message", "colour"])

CASES = {
    "text statistics": Case([fw.TextStats(["message", "colour"]), fw.TextStats("size", "lines")]),
    "text words": Case([ONLY_TEXT, fw.Tfidf(["message", "colour"], ngrams=(1, 2), max_features=20)], in_sql=False),
    "text characters, reduced": Case(
        [ONLY_TEXT, fw.Tfidf(["message", "colour"], "characters", sublinear=True, components=4)], in_sql=False
    ),
}
