"""The last stage of a fit: the folder that `fit` writes and `finalize` completes."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from foldwise.atomic import publishing, replacing
from foldwise.errors import FoldwiseError, did_you_mean, for_commands, option
from foldwise.io import Spelling, without_password
from foldwise.program.names import unused
from foldwise.report.contents import Contents
from foldwise.store.archive import MODEL
from foldwise.workflow.options import File

if TYPE_CHECKING:
    from foldwise.models.model import Model

RECIPE = "recipe.py"
REPORT = "report.html"
CARD = "scorecard.xlsx"
SUMMARY = "summary.json"  # the last name in order, so the last file to move into place
LEDGER = "holdout.json"  # for each set of test rows, the candidates that it has scored


def check_folder(folder: File, force: bool, inputs: Iterable[str]) -> None:
    """Refuses a folder that cannot be written, or in which a run would replace more than an unfinished run."""
    path = Path(folder).expanduser().resolve()
    written = {path, *(path / name for name in (MODEL, RECIPE, REPORT, CARD, SUMMARY, LEDGER))}
    for source in inputs:
        if Path(source).expanduser().resolve() in written:
            raise FoldwiseError(f"Cannot write a run over its input {source}. Pass another " + option("out") + ".")
    if not force and (held := _worth_keeping(folder)):
        remedy = "Name another folder, or pass " + option("force", True) + " to replace it."
        raise FoldwiseError(f"{folder} holds {held}. " + remedy)
    with publishing(folder):
        pass


def publish(
    folder: File, model: "Model", spelling: Spelling, contents: Contents, others: Mapping[str, str]
) -> list[str]:
    """Writes the model, its summary, its report and the other texts, and returns their names.

    A failure leaves the earlier files. The summary holds a digest of the model, so that a kill while the files move
    into place is noticed.
    """
    from foldwise.evaluate.scorecard import Scorecard
    from foldwise.report.page import render
    from foldwise.workflow.model_file import record_score, save_with_spelling

    had_card = False
    with suppress(FoldwiseError):
        had_card = read_contents(folder).scorecard is not None
    record_score(model, contents)
    with publishing(folder) as drafts:
        save_with_spelling(model, drafts / MODEL, spelling)
        summary = for_commands(asdict(contents)) | {"model_digest": _digest(drafts / MODEL)}
        texts = {SUMMARY: _as_json(summary), REPORT: render(Contents(**summary)), **others}
        for name, text in texts.items():
            (drafts / name).write_text(text, "utf-8")
        if contents.scorecard:
            Scorecard.of(model).save(drafts / CARD)
        _add_missing_digest(folder)
        names = sorted(file.name for file in drafts.iterdir())
    if had_card and not contents.scorecard:  # it would pass for this model's
        (Path(folder).expanduser() / CARD).unlink(missing_ok=True)
    return names


def check_same_run(folder: File, contents: Contents) -> None:
    """Refuses a folder whose model is not the one that its summary describes."""
    model = Path(folder).expanduser() / MODEL
    if contents.model_digest and model.is_file() and _digest(model) != contents.model_digest:
        raise FoldwiseError(
            f"{folder} mixes the files of two runs: its {MODEL} is not the one that its {SUMMARY} describes. "
            "A command was stopped while it wrote them, or one was replaced. Run fit again."
        )


def recipe_to_write(folder: File, code: str, given: File | None) -> dict[str, str]:
    """recipe.py, unless it is the file that the fit ran. Any other edited one is first copied aside."""
    path = Path(folder).expanduser() / RECIPE
    if not path.is_file():
        return {RECIPE: code}
    if given is not None and Path(given).expanduser().resolve() == path.resolve():
        return {}
    with suppress(FoldwiseError):
        if path.read_text("utf-8", "replace") == read_contents(folder).code:
            return {RECIPE: code}
    aside = unused("recipe_edited", {file.stem for file in path.parent.glob("*.py")})
    with replacing(path.with_stem(aside)) as draft:
        draft.write_bytes(path.read_bytes())
    return {RECIPE: code}


def read_contents(folder: File) -> Contents:
    """What the folder's summary.json holds."""
    path = Path(folder).expanduser() / SUMMARY
    if not path.is_file():
        runs = (found.parent.name for found in path.parent.parent.glob(f"*/{SUMMARY}"))
        shown = without_password(folder)
        raise FoldwiseError(f"{shown} is not a folder that fit wrote.{did_you_mean(path.parent.name, runs)}")
    try:
        return Contents(**json.loads(path.read_text("utf-8")))
    except (OSError, TypeError, ValueError):
        raise FoldwiseError(f"{path} is damaged, or was not written by this version. Run fit again.") from None


def spent_on(fingerprint: str, folder: File) -> list[str]:
    """The candidates that these test rows have scored, in this folder or in any beside it."""
    files = sorted(Path(folder).expanduser().resolve().parent.glob(f"*/{LEDGER}"))
    return list(dict.fromkeys(candidate for file in files for candidate in _ledger(file).get(fingerprint, ())))


def ledger_with(folder: File, fingerprint: str, spent: list[str]) -> dict[str, str]:
    """The folder's ledger to write, with the candidates that these test rows have scored."""
    return {LEDGER: json.dumps(_ledger(Path(folder).expanduser() / LEDGER) | {fingerprint: spent})}


def _ledger(path: Path) -> dict[str, list[str]]:
    """What a ledger holds, or nothing if it is unreadable: a neighbouring file of this name may be anyone's."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return {rows: list(map(str, spent)) for rows, spent in json.loads(path.read_text("utf-8")).items()}
    return {}


def _worth_keeping(folder: File) -> str | None:
    """What the folder holds that a new run should not replace unasked, in words."""
    with suppress(FoldwiseError):
        return "a finalized model" if read_contents(folder).test else None
    found = (name for name in (MODEL, SUMMARY, REPORT) if (Path(folder).expanduser() / name).exists())
    return next((f"a {name} that is not part of a readable run" for name in found), None)


def _add_missing_digest(folder: File) -> None:
    """Gives a summary of release 0.1 its model's digest, without which it would pass for that of the new model."""
    path = Path(folder).expanduser()
    try:
        earlier = read_contents(folder)
    except FoldwiseError:
        return
    if not earlier.model_digest and (path / MODEL).is_file():
        with replacing(path / SUMMARY) as draft:
            draft.write_text(_as_json(asdict(earlier) | {"model_digest": _digest(path / MODEL)}), "utf-8")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _as_json(summary: Mapping[str, object]) -> str:
    return json.dumps(summary, indent=1, ensure_ascii=False) + "\n"
