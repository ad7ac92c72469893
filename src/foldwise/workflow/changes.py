"""`diff`: how two runs differ, in sentences for a review."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.errors import listed
from foldwise.evaluate.column_bins import value_labels
from foldwise.evaluate.result import Result, formatted
from foldwise.models.blend import Blend
from foldwise.models.model import Model
from foldwise.models.profile import Profile
from foldwise.program.code import as_code
from foldwise.program.operations import TEMPORAL
from foldwise.report.contents import Contents
from foldwise.tables.bind import tables_needed
from foldwise.workflow.options import File, LoadOptions
from foldwise.workflow.run import Run
from foldwise.workflow.versions import Version

TopicAndSentence = tuple[str, str]

_ROLES = ("time", "horizon", "group", "id", "weight", "exposure", "objective")
# Options that only name files, or whose effect has a sentence of its own.
_SKIPPED_OPTIONS = {
    *("data", "test", "recipe", "table", "from_", "jobs"),
    *("target", "task", "quick", "model", "drop", "lock_by"),
}
_NOTABLE_SHARE = 0.05  # of the rows, by which a level or the missing values must grow or shrink
_NOTABLE_MOVE = 0.15  # of the rows, between the old median and the new
_TOP_COLUMNS = 5  # by importance, which are compared


@dataclass(frozen=True, eq=False, repr=False)
class Changes(Result):
    """How a newer model differs from an older one: a row for each `topic`, with the `change` as a sentence."""

    def __repr__(self) -> str:
        return "\n".join([self.summary, *(f"- {change}" for change in self.frame["change"])])

    def _repr_html_(self) -> str:
        return Result(repr(self), pl.DataFrame())._repr_html_()


def diff(old: Run | Model | File, new: Run | Model | File) -> Changes:
    """Says in words how two runs or models differ: inputs, features, training rows, score, options and libraries.

    Each is a run, its folder, a fitted `Model` or a .fw file. No data is read, so their scores are from different rows;
    `fw.score` with `against=` compares the two on the same ones.

    Examples:
        >>> import foldwise as fw
        >>> rows = {"x": [1, 2, 3, 4], "z": [1, 0, 0, 1], "y": [2, 4, 7, 8]}
        >>> old, new = (fw.Model.of(fw.Recipe([fw.Keep(keep)])).fit(rows, "y") for keep in (["x"], ["x", "z"]))
        >>> fw.diff(old, new).to_frame()["change"][0]
        "It now also reads 'z', which whatever serves it must supply."
    """
    return changes_between(Version.of(old, LoadOptions()), Version.of(new, LoadOptions()))


def changes_between(old: Version, new: Version) -> Changes:
    """Every difference, with those that whatever serves the model must follow first."""
    interface = list(_interface(old, new))
    changes = [*interface, *_facts(old, new), *_features(old, new), *_training_data(old, new)]
    if old.run and new.run:
        changes += _runs(old.run, new.run)
    changes += _libraries(old, new)
    if interface:
        summary = "The new model's inputs or outputs differ from the old one's."
    else:
        same = "inputs, features and outputs" if set(old.features) == set(new.features) else "inputs and outputs"
        summary = f"The two models have the same {same}." + ("" if changes else " Nothing that they record differs.")
    return Changes(summary, pl.DataFrame(changes, schema={"topic": str, "change": str}, orient="row"))


def _interface(old: Version, new: Version) -> Iterator[TopicAndSentence]:
    if (before := old.facts()["Predicts"]) != (after := new.facts()["Predicts"]):
        yield "outputs", f"It predicts {after}; it predicted {before}."
    elif (columns := list(new.model.predictor.columns)) != list(old.model.predictor.columns):
        yield "outputs", f"Its outputs are {listed(columns)}; they were {listed(old.model.predictor.columns)}."
    for topic, were, are in [("inputs", old.inputs, new.inputs), ("tables", _table_inputs(old), _table_inputs(new))]:
        if added := _listed_beyond(are, were):
            yield topic, f"It now also reads {added}, which whatever serves it must supply."
        if removed := _listed_beyond(were, are):
            yield topic, f"It no longer reads {removed}."
        for name in _differing(were, are):
            yield topic, f"It reads {name!r} as {are[name]}; it read it as {were[name]}."


def _table_inputs(version: Version) -> dict[str, str]:
    needed = tables_needed(version.model)
    return {f"{table}.{column.name}": column.type.value for table, columns in needed.items() for column in columns}


def _facts(old: Version, new: Version) -> Iterator[TopicAndSentence]:
    before, after = old.facts(), new.facts()
    wording = {
        "Score": "Its score is {}; it was {}.",
        "Training rows": "It learned from {} rows; the old one from {}.",
        "Training period": "Its training period is {}; it was {}.",
        "Model": "Its estimator is {}; it was {}.",
        "Threshold": "Its decision threshold is {}; it was {}.",
    }
    for topic, sentence in wording.items():
        if before.get(topic) != after.get(topic):
            absent = "the default" if topic == "Threshold" else "not recorded"
            change = sentence.format(after.get(topic, absent), before.get(topic, absent))
            if topic == "Score" and not _were_scored_alike(old, new):
                change += " These come from different rows: to compare them, score one against the other on later rows."
            yield topic.lower(), change
    if type(old.model.estimator) is type(new.model.estimator):
        were, are = (_settings(version.model) for version in (old, new))
        if moved := _moves(were, are):
            yield "model", f"The estimator's settings went from {moved}."
    for role in _ROLES:
        if (was := getattr(old.model.recipe, role)) != (now := getattr(new.model.recipe, role)):
            yield "roles", f"Its {role} is {_or_unset(now)}; it was {_or_unset(was)}."


def _settings(model: Model) -> dict[str, str]:
    if isinstance(model.estimator, Blend):
        return {"members": " + ".join(f"{weight:.0%} {branch}" for branch, _, weight in model.estimator.members)}
    parameters = model.estimator.get_params(deep=False) if hasattr(model.estimator, "get_params") else {}
    return {
        name: formatted(value) or "None" for name, value in parameters.items() if np.isscalar(value) or value is None
    }


def _were_scored_alike(old: Version, new: Version) -> bool:
    if not (old.run and new.run):
        return False
    same_split = old.run.settings.get("split") == new.run.settings.get("split", "") and old.run.rows == new.run.rows
    return same_split and bool(old.run.test) == bool(new.run.test)


def _features(old: Version, new: Version) -> Iterator[TopicAndSentence]:
    if added := _listed_beyond(new.features, old.features):
        yield "features", f"New features: {added}."
    if removed := _listed_beyond(old.features, new.features):
        yield "features", f"Features that are gone: {removed}."
    were, are = (_steps_by_input(version.model) for version in (old, new))
    for name in _differing(were, are):
        yield "steps", f"{name!r} goes through {are[name]}; it went through {were[name]}."


def _steps_by_input(model: Model) -> dict[str, str]:
    columns = model.recipe.describe("columns").filter(pl.col("column").is_in(model.columns))
    return {name: formatted(steps) or "no step" for name, steps in columns.select("column", "steps").rows()}


def _training_data(old: Version, new: Version) -> Iterator[TopicAndSentence]:
    """How the columns of the two training tables differ, as far as the models' profiles tell."""
    before = {profile.column.name: profile for profile in getattr(old.model, "profile_", ())}
    for now in getattr(new.model, "profile_", ()):
        then = before.get(name := now.column.name)
        if then is None or (then.column.type, then.is_code) != (now.column.type, now.is_code):
            continue
        was_null, is_null = (profile.counts[-1] / profile.counts.sum() for profile in (then, now))
        if abs(is_null - was_null) >= _NOTABLE_SHARE:
            yield "data", f"In training, {is_null:.0%} of {name!r} is missing; {was_null:.0%} was."
        if now.column.type not in TEMPORAL and name != new.model.recipe.time:
            yield from _levels_moved(then, now) if now.has_levels else _median_moved(then, now)


def _levels_moved(then: Profile, now: Profile) -> Iterator[TopicAndSentence]:
    were, are = (dict(zip(each.levels, each.counts / each.counts.sum(), strict=False)) for each in (then, now))
    moves = {level: abs(are.get(level, 0) - were.get(level, 0)) for level in [*were, *are]}
    if max(moves.values(), default=0) >= _NOTABLE_SHARE:
        level = max(moves, key=moves.__getitem__)
        shares = are.get(level, 0), were.get(level, 0)
        yield "data", f"In training, {shares[0]:.0%} of {now.column.name!r} is {level!r}; {shares[1]:.0%} was."


def _median_moved(then: Profile, now: Profile) -> Iterator[TopicAndSentence]:
    if not (isinstance(then.typical, float) and isinstance(now.typical, float)):
        return
    low, high = sorted([then.typical, now.typical])
    bins = np.searchsorted(then.edges, [low, high])
    is_beyond = low < high and not then.lowest <= now.typical <= then.highest
    if is_beyond or then.counts[bins[0] + 1 : bins[1]].sum() >= _NOTABLE_MOVE * then.counts[:-1].sum():
        was, median = value_labels([then.typical, now.typical], now.column.type)
        yield "data", f"In training, the median of {now.column.name!r} is {median}; it was {was}."


def _runs(old: Contents, new: Contents) -> Iterator[TopicAndSentence]:
    were, are = ([row["name"] for row in run.importance[:_TOP_COLUMNS]] for run in (old, new))
    if set(were) != set(are) or were[:1] != are[:1]:
        yield "importance", f"It leans most on {listed(are)}; it leaned on {listed(were)}."
    if found := _listed_beyond(new.left_out, old.left_out):
        yield "audit", f"The audit now also leaves out {found} as leaking."
    were, are = ((run.audit or {}).get("suspects", []) for run in (old, new))
    if suspects := _listed_beyond(are, were):
        yield "audit", f"The audit now also suspects {suspects}."
    before, after = (run.settings.get("options", {}) for run in (old, new))
    for name in sorted({*before, *after} - {*_SKIPPED_OPTIONS, *_ROLES}):
        if before.get(name) != after.get(name):
            yield "options", f"The option {name} is {_or_unset(after.get(name))}; it was {_or_unset(before.get(name))}."


def _libraries(old: Version, new: Version) -> Iterator[TopicAndSentence]:
    were, are = (version.info.libraries if version.info else {} for version in (old, new))
    if moved := _moves(were, are):
        yield "libraries", f"Libraries went from {moved}."


def _moves(were: Mapping[str, str], are: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {were[name]} to {are[name]}" for name in _differing(were, are))


def _differing(were: Mapping[str, str], are: Mapping[str, str]) -> list[str]:
    """The names that both have, with another value in each."""
    return [name for name in are if name in were and were[name] != are[name]]


def _listed_beyond(names: Collection[str], others: Collection[str]) -> str:
    """Those of the names that are not among the others, as a message lists them."""
    known = set(others)
    return listed(name for name in names if name not in known)


def _or_unset(value: object) -> str:
    return "not set" if value is None else as_code(value)
