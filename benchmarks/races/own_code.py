from functools import partial

from sklearn.preprocessing import Normalizer

import foldwise as fw
from benchmarks.harness import resampled
from benchmarks.race import Native, Race

TITLE = "employee_position_title"
SIZES = ["x", "y", "z"]


def last_word(title):
    return title.split()[-1].lower()


RACES = [
    Race(
        "Apply",
        partial(resampled, "employee_salaries", columns=[TITLE]),
        [fw.Apply(TITLE, last_word)],
        {"pandas": Native("pandas", lambda X, y: X[TITLE].map(last_word))},
    ),
    # The peer is the wrapped transformer itself, so this shows what wrapping costs.
    Race(
        "Transformer",
        partial(resampled, "diamonds", columns=SIZES),
        [fw.Transformer(SIZES, Normalizer())],
        {"scikit-learn": Normalizer()},
    ),
]
