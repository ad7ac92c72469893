import foldwise as fw
from tests.conformance.suite import Case

SOME = ["amount", "signed", "count", "constant"]

CASES = {
    "log": Case([fw.Log(["amount", "count"], keep_original=True), fw.Log("signed", signed=True)]),
    "clip": Case([fw.Clip(SOME, 0.1, 0.8), fw.Clip("latitude", lower=None)]),
    "non-zero": Case([fw.NonZero(["count", "flag"])]),
    "yeo-johnson": Case([fw.YeoJohnson(SOME)]),
    "quantile uniform": Case([fw.Quantile(SOME, 30)]),
    "quantile normal": Case([fw.Quantile("amount", output="normal")]),
    "polynomial": Case([fw.Polynomial(["signed", "count", "flag"], 3)]),
    "spline": Case([fw.Spline(SOME), fw.Spline("latitude", 4, degree=0, strategy="uniform")]),
    "spline tangent": Case([fw.Spline("signed", [-2, 0, 3], degree=2, extrapolation="linear")]),
    "spline periodic": Case([fw.Spline("longitude", 7, period=100, keep_original=True)]),
    "interact numbers and levels": Case([fw.Interact([["amount", "flag"], ["colour", "signed"]])]),
    "interact tensor": Case([fw.Interact([fw.Spline("amount", 3, 2), fw.Spline("signed", 3, 1), "size"])]),
    "row stats": Case([fw.RowStats(["signed", "count", "flag"], ["mean", "sum", "min", "max"])]),
    "principal components": Case([fw.PCA(["amount", "signed", "latitude"], whiten=True)]),
}
