import foldwise as fw
from tests.conformance.suite import Case

_IN_SQL = {"message": "drop", "zoned": "drop"}  # SQL has no TF-IDF, and SQLite no time zones
_TERMS = [
    fw.Impute(["amount", "signed"]),
    fw.Interact([fw.Spline("amount", 3, degree=1), "size"], scale=0.5),
    fw.Scale(["amount", "signed"]),
    fw.OneHot("size"),
]
_SCORE = fw.AdditiveScore(["amount", "signed", "size"], _TERMS, log=True)

CASES = {
    "auto linear": Case([fw.Auto(overrides=_IN_SQL)], "binary", cross_fitted=False),
    "auto trees": Case([fw.Auto(model="trees", overrides=_IN_SQL)], "multiclass", cross_fitted=False),
    "discover": Case([fw.Discover(overrides=_IN_SQL)], "regression", cross_fitted=False),
    "additive score": Case([_SCORE], "regression"),
    "additive score by class and time": Case([_SCORE], "multiclass", {"time": "when"}),
}
