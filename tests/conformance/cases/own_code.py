import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer

import foldwise as fw
from tests.conformance.suite import Case


def initial(text):
    return text[:1].upper()


def describe_visit(when, flag):
    return when.hour + (0.5 if flag else 0)


FUNCTIONS = {"initial": initial, "describe_visit": describe_visit, "cbrt": np.cbrt, "round": round}
PLACE = ["latitude", "longitude"]

CASES = {
    "own functions": Case(
        [
            fw.Apply(["size", "message"], initial),
            fw.Apply(["when", "flag"], describe_visit, into="visit"),
            fw.Apply("signed", np.cbrt),
            fw.Apply("amount", round),
        ],
        in_sql=False,
    ),
    "own transformers": Case(
        [fw.Transformer(PLACE, PCA()), fw.Transformer(["size", "count"], SimpleImputer(strategy="most_frequent"))],
        in_sql=False,
    ),
    "own supervised transformer": Case(
        [fw.Impute("amount"), fw.Transformer(["amount", "latitude"], LinearDiscriminantAnalysis())],
        "binary",
        in_sql=False,
    ),
}
