"""Steps on categories, raced on job titles and diamond grades."""

from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from skrub import ApplyToCols, ToCategorical

import foldwise as fw
from benchmarks.harness import resampled
from benchmarks.race import Native, Race
from benchmarks.races.numbers import by_hand, polars_ds, scikit_learn

JOBS = ["department", "division", "employee_position_title"]
GRADES = {
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": list("JIHGFED"),
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
}
MERGED = {"Fair": "Low", "Good": "Low", "Premium": "High", "Ideal": "High"}


def jobs(rows):
    return resampled("employee_salaries", rows, JOBS)


def grades(*columns):
    return lambda rows: resampled("diamonds", rows, list(columns))


def hashed(X, y):
    return FeatureHasher(256 * len(JOBS), input_type="string", alternate_sign=False).transform(X.to_numpy())


def crossed(X):
    return X.assign(pair=X[JOBS[0]].fillna("missing") + " | " + X[JOBS[1]].fillna("missing"))


RACES = [
    Race(
        "Ordinal",
        grades(*GRADES),
        [fw.Ordinal(list(GRADES), GRADES)],
        scikit_learn(OrdinalEncoder(categories=list(GRADES.values()))),
    ),
    Race("MapLevels", grades("cut"), [fw.MapLevels("cut", MERGED)], by_hand(lambda X: X.replace(MERGED))),
    Race(
        "Codes",
        jobs,
        [fw.Codes()],
        scikit_learn(OrdinalEncoder(max_categories=255))
        | {"skrub": ApplyToCols(ToCategorical())}
        | polars_ds(lambda plan: plan.ordinal_encode(JOBS)),
    ),
    Race(
        "Frequency", jobs, [fw.Frequency()], by_hand(lambda X: X.apply(lambda x: x.map(x.value_counts(normalize=True))))
    ),
    Race("Hash", jobs, [fw.Hash()], {"scikit-learn": Native("pandas", hashed)}, output="sparse"),
    Race("Cross", jobs, [fw.Cross(JOBS[:2])], by_hand(crossed)),
    Race(
        "Cross, then OneHot",
        jobs,
        [fw.Cross(JOBS[:2], "pair"), fw.Keep("pair"), fw.OneHot()],
        {"scikit-learn": Native("pandas", lambda X, y: OneHotEncoder().fit_transform(crossed(X)[["pair"]]))},
        output="sparse",
    ),
]
