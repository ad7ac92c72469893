import pickle

import polars as pl

from tests.conformance.suite import Engine


def through(convert, back):
    return Engine(
        lambda recipe, frame, request: back(recipe.transform(convert(frame)), recipe),
        lambda recipe, frame, target, request: back(recipe.fit_transform(convert(frame), target), recipe),
    )


def from_rows(rows, recipe):
    columns = zip(*([None if value != value else value for value in row] for row in rows), strict=True)
    return pl.DataFrame(dict(zip(recipe.get_feature_names_out(), map(list, columns), strict=True)), strict=False)


def from_library(frame, recipe):
    frame = pl.DataFrame(frame)
    return frame.with_columns(
        pl.col(name).cast(pl.Enum(output.params["labels"]))
        for start, _, output in recipe.fitted_.program.layout
        if "labels" in output.params and (name := frame.columns[start])
    )


def as_matrix(output):
    def transform(recipe, frame, request):
        recipe.output = output if recipe.fitted_.program.numeric else None
        if recipe.output is None:
            return from_rows(recipe.transform(frame.to_pandas().to_numpy()).tolist(), recipe)
        matrix = recipe.transform(frame)
        return from_rows((matrix.toarray() if output == "sparse" else matrix).tolist(), recipe)

    return Engine(transform)


def row_by_row(recipe, frame, request):
    return from_rows([recipe.transform_one(row).tolist() for row in frame.iter_rows(named=True)], recipe)


def in_small_batches(recipe, frame, request):
    return pl.concat(recipe.transform(rows) for rows in frame.iter_slices(8))


ENGINES = {
    "small batches": Engine(in_small_batches),
    "pandas": through(pl.DataFrame.to_pandas, from_library),
    "arrow": through(pl.DataFrame.to_arrow, from_library),
    "stream": through(
        lambda frame: pl.concat([frame.head(7).lazy(), frame.slice(7).lazy()]), lambda lazy, _: lazy.collect()
    ),
    "numpy": as_matrix("numpy"),
    "sparse": as_matrix("sparse"),
    "one row": Engine(row_by_row),
    "pickled": Engine(lambda recipe, frame, request: pickle.loads(pickle.dumps(recipe)).transform(frame)),
}
