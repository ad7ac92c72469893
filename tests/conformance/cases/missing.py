import foldwise as fw
from tests.conformance.suite import Case

NUMBERS = ["amount", "signed", "count", "constant", "flag"]

CASES = {
    "missing by group": Case([fw.Impute(["amount", "flag", "size", "born"], by="colour")]),
    "missing by two groups": Case([fw.Impute(["signed", "flag"], "mean", indicator=True, by=["size", "count"])]),
    "missing from neighbours": Case([fw.KNNImpute(NUMBERS, k=3, max_rows=100)], in_sql=False),
    "missing from tied neighbours": Case([fw.KNNImpute(["count", "flag"], weights="distance")], in_sql=False),
    "missing by regression": Case([fw.IterativeImpute(NUMBERS, rounds=3)]),
}
