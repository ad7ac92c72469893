"""The commands that follow a model through its life: `score`, `refit`, `diff` and `info`."""

from dataclasses import asdict, fields
from typing import Annotated

from typer import Argument, Option

from foldwise.cli.flags import AsJson, DataFile, ModelFile, importing
from foldwise.cli.terminal import Terminal, show, show_json
from foldwise.workflow.options import LoadOptions
from foldwise.workflow.upkeep_options import RefitOptions, ScoreOptions

RunFolder = Annotated[str, Argument(help="The folder that fit wrote.")]


def score_command(model: ModelFile, data: DataFile, *, json: AsJson = False, options: ScoreOptions) -> None:
    """Score a model on labels that arrived later, by period.

    Nothing is refitted. Rows with no label yet are left out.
    """
    with importing():
        from foldwise.workflow.later_labels import score_file

    found = score_file(model, data, options)
    figures = {field.name: getattr(found, field.name) for field in fields(found) if field.name != "frame"}
    if json:
        show_json(figures | {"periods": found.frame.to_dicts()})
    else:
        show(repr(found))


def refit_command(
    run: RunFolder,
    data: DataFile,
    *,
    out: Annotated[str, Option(help="The folder to write.", metavar="FOLDER")] = "refit",
    options: RefitOptions,
) -> None:
    """Fit a run's features and model again, on new data.

    It reads the same columns, and searches for nothing. Test rows are locked away, as by fit.
    """
    with importing():
        from foldwise.workflow.changes import changes_between
        from foldwise.workflow.refitting import refit_run
        from foldwise.workflow.versions import Version

    old = Version.of(run, options)
    new = refit_run(old, options, Terminal())
    show("", *new.findings(), "", f"Since {run}:", repr(changes_between(old, Version.of(new, options))), "")
    show(f"Wrote {', '.join(new.files)} in {out}. When you have settled on it: foldwise finalize {out}")


def diff_command(old: ModelFile, new: ModelFile, *, json: AsJson = False, options: LoadOptions) -> None:
    """Say in words how two runs differ, for a review."""
    with importing():
        from foldwise.workflow.changes import changes_between
        from foldwise.workflow.versions import Version

    found = changes_between(Version.of(old, options), Version.of(new, options))
    if json:
        show_json({"summary": found.summary, "changes": found.frame.to_dicts()})
    else:
        show(repr(found))


def info_command(model: ModelFile, *, json: AsJson = False, options: LoadOptions) -> None:
    """Print a model's inputs, training period, score and libraries."""
    with importing():
        from foldwise.workflow.versions import Version

    version = Version.of(model, options)
    if json:
        recorded = asdict(version.info) if version.info else {}
        show_json({"target": version.target, "inputs": version.inputs, **recorded})
    else:
        show(*(f"{topic}: {text}" for topic, text in version.facts().items()))
