import foldwise as fw
from tests.conformance.suite import Case

REDUNDANT = fw.Derive(
    copy=fw.col("size"), inches=fw.col("amount") / 2.54, total=fw.col("latitude") + fw.col("longitude")
)

CASES = {
    "selection of the distinct": Case([REDUNDANT, fw.OneHot("flag"), fw.DropRedundant()]),
    "selection of the independent": Case([REDUNDANT, fw.OneHot("size"), fw.DropRedundant(combinations=True)]),
    "selection for classes": Case([fw.OneHot("shop"), fw.SelectBest(k=6)], "multiclass", cross_fitted=False),
    "selection for a number": Case([fw.SelectBest(k=3)], "regression", {"weight": "weight"}, cross_fitted=False),
}
