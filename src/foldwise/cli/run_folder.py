"""The folder that `fit` writes and `finalize` completes."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from foldwise.atomic import publishing
from foldwise.cli.files import Spelling, save_model
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.recipe.model import Model
from foldwise.report.contents import Contents

MODEL, RECIPE, SUMMARY, REPORT, LEDGER = "model.fw", "recipe.py", "summary.json", "report.html", "holdout.json"
Ledger = dict[str, list[str]]  # for each set of test rows, the candidates that it has scored


def check_folder(folder: str) -> None:
    """Refuses now what could not be written after the work."""
    with publishing(folder):
        pass


def publish(
    folder: str, model: Model, spelling: Spelling, contents: Contents, recipe: str | None, spent: Ledger | None = None
) -> list[str]:
    """Writes all the files or none, and gives their names."""
    with publishing(folder, superseding=[REPORT]) as drafts:
        save_model(model, drafts / MODEL, spelling)
        if recipe is not None:
            (drafts / RECIPE).write_text(recipe, "utf-8")
        (drafts / SUMMARY).write_text(json.dumps(asdict(contents), indent=1, ensure_ascii=False) + "\n", "utf-8")
        if find_spec("foldwise.report.page"):
            from foldwise.report.page import render

            (drafts / REPORT).write_text(render(contents), "utf-8")
        if spent:
            (drafts / LEDGER).write_text(json.dumps(_ledger(Path(folder).expanduser() / LEDGER) | spent), "utf-8")
        return sorted(draft.name for draft in drafts.iterdir())


def read_contents(folder: str) -> Contents:
    path = Path(folder).expanduser() / SUMMARY
    if not path.is_file():
        runs = (found.parent.name for found in path.parent.parent.glob(f"*/{SUMMARY}"))
        raise FoldwiseError(f"{folder} is not a folder that fit wrote.{did_you_mean(path.parent.name, runs)}")
    try:
        return Contents(**json.loads(path.read_text("utf-8")))
    except (OSError, TypeError, ValueError):
        raise FoldwiseError(f"{path} is damaged, or was not written by this version. Run fit again.") from None


def spent_on(fingerprint: str, folder: str) -> list[str]:
    """The candidates that these test rows have scored, in this folder or in any beside it."""
    files: Iterable[Path] = sorted(Path(folder).expanduser().resolve().parent.glob(f"*/{LEDGER}"))
    return list(dict.fromkeys(candidate for file in files for candidate in _ledger(file).get(fingerprint, ())))


def _ledger(path: Path) -> Ledger:
    """A neighbouring file of this name may be anyone's."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return {rows: list(map(str, spent)) for rows, spent in json.loads(path.read_text("utf-8")).items()}
    return {}


def holds_recipe(folder: str, recipe: str | None) -> bool:
    return recipe is not None and Path(recipe).expanduser().resolve() == (Path(folder).expanduser() / RECIPE).resolve()
