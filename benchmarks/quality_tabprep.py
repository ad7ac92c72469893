"""Build TabPrep's features. Runs in an environment of its own, with autogluon.features 1.6 and numba.

Usage: python quality_tabprep.py FOLDER TASK SEED. Reads train, test and target from FOLDER, replaces the first two
with their features and prints the seconds that took.
"""

import sys
import time
from pathlib import Path

import pandas as pd
from autogluon.features import generators

WARM_UP_ROWS = 200


def tabprep(task: str, seed: int) -> generators.BulkFeatureGenerator:
    """The generators and sizes of the TabPrep models in AutoGluon's 1.6 portfolio."""
    shared = {"target_type": task, "random_state": seed, "verbosity": 0}
    crosses = generators.CategoricalInteractionFeatureGenerator(max_new_feats=500, passthrough=True, **shared)
    families = [
        generators.GroupByFeatureGenerator(max_features=100, **shared),
        generators.RandomSubsetFeatureCompressionGenerator(n_subsets=50, **shared),
        generators.ArithmeticFeatureGenerator(max_new_feats=2000, **shared),
        [[crosses], generators.OOFTargetEncodingFeatureGenerator(**shared)],
    ]
    return generators.BulkFeatureGenerator(
        generators=[families, [generators.SpearmanFeatureSelector(max_features=2000, **shared)]],
        remove_unused_features="false_recursive",
        post_drop_duplicates=True,
        passthrough=True,
        passthrough_types={"invalid_raw_types": ["category", "object"]},
        verbosity=0,
    )


def main(folder: Path, task: str, seed: int) -> None:
    train, test, target = (pd.read_parquet(folder / name) for name in ("train", "test", "target"))
    tabprep(task, seed).fit_transform(train[:WARM_UP_ROWS].iloc[:, :8], target["y"][:WARM_UP_ROWS])  # compiles numba
    start = time.perf_counter()
    builder = tabprep(task, seed)
    built = {"train": builder.fit_transform(train, target["y"]), "test": builder.transform(test)}
    print(time.perf_counter() - start)
    for name, features in built.items():
        features.rename(columns=str).to_parquet(folder / name, compression=None)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
