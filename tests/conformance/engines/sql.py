import polars as pl

from foldwise.engines.frames import to_polars
from foldwise.program.operations import TEMPORAL, Type
from tests.conformance.suite import Engine
from tests.services import DIALECTS


def as_local(found, recipe, frame):
    """An unordered result as a local one would be: in the input's row order, without the id, its times in UTC."""
    assert found.columns[0] == recipe.id
    position = {key: number for number, key in enumerate(frame[recipe.id])}
    found = found[pl.Series([position[key] for key in found[recipe.id]]).arg_sort()].drop(recipe.id)
    for name, kind in zip(recipe.get_feature_names_out(), recipe.fitted_.program.types, strict=True):
        if kind in TEMPORAL:
            times = found[name].str.to_datetime() if found[name].dtype == pl.String else found[name]
            found = found.with_columns(times.cast(pl.Datetime("us", "UTC" if kind is Type.INSTANT else None)))
    return found


def through_sql(database, recipe, frame):
    for name, table in (recipe.tables or {}).items():
        database.load(name, to_polars(table.rows))
    database.load("rows", frame)
    return as_local(database.query(recipe.to_sql("rows", database.dialect)), recipe, frame)


def in_dialect(dialect):
    def transform(recipe, frame, request):
        return through_sql(request.getfixturevalue(f"{dialect}_database"), recipe, frame)

    return Engine(transform, dialect=dialect)


ENGINES = {f"{dialect} sql": in_dialect(dialect) for dialect in DIALECTS}
