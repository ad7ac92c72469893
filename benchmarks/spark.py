"""The textbook recipe on two Spark executors, against the same pipeline in Spark ML. `python -m benchmarks.spark`"""

import argparse
import tempfile
import time

from pyspark.ml import Pipeline
from pyspark.ml.feature import Imputer, OneHotEncoder, StandardScaler, StringIndexer, VectorAssembler

from benchmarks.core import NUMBERS, TEXTS, census, textbook
from benchmarks.harness import markdown, ratio, spelt
from tests.services import running_spark

FILES = 2


def spark_ml():
    """Its medians are approximate, and it keeps missing text as a level instead of filling it. Both save it work."""
    filled, indexed, encoded = (
        [f"{name} {stage}" for name in names] for names, stage in ((NUMBERS, 1), (TEXTS, 1), (TEXTS, 2))
    )
    stages = [
        Imputer(strategy="median", inputCols=NUMBERS, outputCols=filled),
        VectorAssembler(inputCols=filled, outputCol="numbers"),
        StandardScaler(inputCol="numbers", outputCol="scaled", withMean=True),
        StringIndexer(inputCols=TEXTS, outputCols=indexed, handleInvalid="keep"),
        OneHotEncoder(inputCols=indexed, outputCols=encoded),
        VectorAssembler(inputCols=["scaled", *encoded], outputCol="features"),
    ]
    return Pipeline(stages=stages)


def timed(work):
    """Wall time, as the work is in other processes. Both sides have been fitted once before, to warm up."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def consume(frame):
    frame.write.format("noop").mode("overwrite").save()


def races(table):
    recipe, model = textbook().fit(table), spark_ml().fit(table)
    yield "fit", lambda: textbook().fit(table), lambda: spark_ml().fit(table)
    yield (
        "transform",
        lambda: consume(recipe.transform(table)),
        lambda: consume(model.transform(table).select("features")),
    )


def main(rows=4_000_000):
    with tempfile.TemporaryDirectory() as folder, running_spark() as spark:
        for number, part in enumerate(census(rows).iter_slices(-(-rows // FILES))):
            part.write_parquet(f"{folder}/{number}.parquet")
        results = ((name, timed(ours), timed(peer)) for name, ours, peer in races(spark.read.parquet(folder)))
        markdown(
            [f"Textbook recipe, {rows:,} rows of Parquet", "foldwise", "Spark ML", "Ratio"],
            ([name, spelt(ours), spelt(peer), ratio(peer, ours)] for name, ours, peer in results),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    main(parser.parse_args().rows)
