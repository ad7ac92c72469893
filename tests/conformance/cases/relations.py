import foldwise as fw
from tests.conformance.suite import Case

STATS = ["mean", "std", "min", "max", "difference", "ratio", "zscore"]

CASES = {
    "distance": Case(
        [
            fw.Distance(("latitude", "longitude"), (48.86, 2.35)),
            fw.Distance(("latitude", "longitude"), ("count", "signed"), unit="miles"),
        ]
    ),
    "group stats": Case([fw.GroupStats(["amount", "count", "constant"], "shop", STATS)]),
    "group stats of two keys": Case([fw.GroupStats("signed", ["colour", "flag"], ["mean", "max"])]),
    "group stats in time": Case([fw.GroupStats("amount", "size", STATS)], options={"time": "when"}),
    "group stats of other groups": Case([fw.GroupStats("amount", "colour", STATS)], options={"group": "shop"}),
}
