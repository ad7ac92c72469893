"""Writes docs/api.md and docs/commands.md from the code. Run it after changing a signature, docstring or option."""

import inspect
import re
import textwrap
from pathlib import Path

from typer.testing import CliRunner

import foldwise as fw
from foldwise.audit.findings import Audit, Finding
from foldwise.cli.app import app
from foldwise.evaluate.comparison import Comparison
from foldwise.evaluate.validation import Validation
from foldwise.workflow.run import Run

DOCS = Path(__file__).parents[1]
GENERATED = "Generated from the code by `python docs/scripts/reference.py`."
SECTIONS = {
    "From a table to a run": ("workflow", "io"),
    "Recipes and models": ("recipe", "models", "store", "errors", "engines"),
    "Automatic features": ("search",),
    "Related tables and series": ("tables", "forecasting"),
    "Steps": ("steps",),
    "Formulas, selectors and base classes": ("program",),
    "Evaluation": ("evaluate", "plots"),
    "Leaks": ("audit",),
}
RESULTS = (Run, Comparison, Validation, Audit, Finding)
# What users call. A class that is not listed shows all its documented public methods, and a step shows none.
MEMBERS = {
    "Recipe": "fit fit_transform transform transform_one to_sql to_onnx describe discoveries without to_code",
    "Model": "of fit calibrate predict predict_proba predict_one predict_proba_one predictions to_sql to_onnx",
    "Expr": "log log1p signed_log round clip is_between is_in contains count_matches as_text as_number days_since",
    "Blend": "",
    "Forecaster": "forecast",
    "Holdout": "score refit",
    "Scorecard": "of to_sql save",
    "ScorecardEstimator": "",
    "Table": "live",
    "Run": "validation metric score error test summary finalize save report",
    "Comparison": "score best_linear plot",
    "Validation": "score error fit metrics predictions importance shape segments worst_rows calibration lift roc "
    "confusion threshold",
    "Audit": "leaks suspects checklist to_frame to_dict",
    "Finding": "",
}


def signature(name, definition):
    found = inspect.signature(definition)
    parameters = [x.replace(annotation=x.empty) for x in found.parameters.values() if x.name != "self"]
    text = name + str(found.replace(parameters=parameters, return_annotation=found.empty))
    return "\n".join(textwrap.wrap(text, 110, subsequent_indent="    ", break_on_hyphens=False))


def prose(definition):
    """The docstring, with its arguments and attributes as lists and its examples as code."""

    def section(match):
        title, body = match[1], textwrap.dedent(match[2]).strip()
        if title == "Examples":
            return f"```pycon\n{body}\n```\n\n"
        item = r"- Raises `\1`:" if title == "Raises" else r"- `\1`:"
        return re.sub(r"^(\w[\w, ]*):", item, body, flags=re.MULTILINE) + "\n\n"

    sections = re.compile(r"^(Args|Attributes|Raises|Examples):\n((?:(?: .*)?\n)+)", flags=re.MULTILINE)
    return sections.sub(section, (inspect.getdoc(definition) or "") + "\n").strip()


def members(definition):
    """A paragraph for each method and property of a class that users call."""
    if not isinstance(definition, type) or definition.__module__.startswith(("foldwise.steps", "foldwise.search")):
        return
    own = [key for key, x in vars(definition).items() if inspect.isfunction(x) and x.__doc__ and key[0] != "_"]
    for name in MEMBERS.get(definition.__name__, " ".join(own)).split():
        member = getattr(definition, name)
        call = " ".join(signature(name, member).split()) if callable(member) else name
        yield f"`.{call}`: {prose(member)}"


def entry(name):
    definition = getattr(fw, name)
    call = [] if name in ("Expr", "FoldwiseError") else [f"```text\n{signature(f'fw.{name}', definition)}\n```"]
    return "\n\n".join([f"### {name}", *call, prose(definition), *members(definition)])


def api():
    parts = ["# API reference", GENERATED]
    for title, packages in SECTIONS.items():
        names = [name for name in fw.__all__ if getattr(fw, name).__module__.split(".")[1] in packages]
        parts += [f"## {title}", *map(entry, sorted(names, key=str.casefold))]
    parts.append("## Results")
    for result in RESULTS:
        parts += [f"### The {result.__name__.lower()}", prose(result), *members(result)]
    return "\n\n".join(parts) + "\n"


def commands():
    parts = ["# Command reference", GENERATED]
    for command in app.registered_commands:
        shown = CliRunner().invoke(app, [command.name, "--help"], prog_name="foldwise", terminal_width=110)
        assert shown.exit_code == 0, shown.output
        parts += [f"## {command.name}", f"```text\n{shown.output.strip()}\n```"]
    return "\n\n".join(parts) + "\n"


PAGES = {DOCS / "api.md": api, DOCS / "commands.md": commands}

if __name__ == "__main__":
    for path, write in PAGES.items():
        path.write_text(write(), encoding="utf-8")
