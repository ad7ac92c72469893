"""`foldwise snapshots`."""

from typing import Annotated

from typer import Option

from foldwise.cli.flags import DataFile, OutFile, importing
from foldwise.cli.terminal import show
from foldwise.workflow.options import FileOptions


def snapshots_command(
    events: DataFile,
    *,
    by: Annotated[list[str], Option(help="The columns that identify an entity.", metavar="COLUMNS")],
    time: Annotated[str, Option(help="When each event happened.", metavar="COLUMN")],
    every: Annotated[str, Option(help="The time between snapshots, such as 1mo or 7d.", metavar="SPAN")],
    horizon: Annotated[str, Option(help="How far ahead the label looks, such as 30d.", metavar="SPAN")],
    label: Annotated[str, Option(help="any, count, or a column to sum.", metavar="WHAT")] = "any",
    where: Annotated[str | None, Option(help="Use only events that meet this SQL.", metavar="CONDITION")] = None,
    start: Annotated[str | None, Option(help="The first snapshot.", metavar="DATE")] = None,
    end: Annotated[str | None, Option(help="The last snapshot allowed.", metavar="DATE")] = None,
    out: OutFile = "snapshots.parquet",
    options: FileOptions,
) -> None:
    """Turn events into a table of entity, date and label."""
    with importing():
        from foldwise.workflow.snapshotting import write_snapshots

    spans = {"every": every, "horizon": horizon, "start": start, "end": end}
    table = write_snapshots(events, out, options, by=by, time=time, label=label, where=where, **spans)
    show(f"Wrote {table.height:,} rows at {table['as_of'].n_unique():,} dates to {out}.")
