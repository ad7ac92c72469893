"""The stable tags by which a saved file names foldwise's own classes, wherever their code lives.

A public class, such as a step, is tagged with its public name. The others are listed here. A tag is never changed or
reused, so moving or renaming a class changes only the right side of this table.
"""

import importlib

import foldwise

PREFIX = "foldwise:"  # no Python name holds a colon, so a user's class is never taken for one of these
_PUBLIC = frozenset(vars(foldwise)["__all__"])

_INTERNAL = {
    "Program": "program.program.Program",
    "CompiledModel": "store.compiled.CompiledModel",
    "Input": "program.node.Input",
    "TreeEnsemble": "program.trees.TreeEnsemble",
    "GeneralisedRidge": "models.glm.GeneralisedRidge",
    "Recalibration": "models.calibration.Recalibration",
    "Intervals": "models.intervals.Intervals",
    "ModelTrees": "models.trees.Trees",
    "Bins": "steps.binning.bins.Bins",
    "CardColumn": "models.scorecard.estimator.CardColumn",
    "Note": "program.scope.Note",
    "Selector": "program.selectors.Selector",
    "Levels": "program.values.Levels",
    "Spellings": "program.spellings.Spellings",
    "ByLevel": "program.values.ByLevel",
    "RecordDiscoveries": "recipe.discoveries.RecordDiscoveries",
    "FittedRecipe": "recipe.fitted.Fitted",
    "InferredLinks": "recipe.linking.InferredLinks",
    "Target": "program.target.Target",
    "ColumnProfile": "models.profile.Profile",
    "ModelInfo": "models.info.ModelInfo",
    "EventTiming": "engines.history.query.Timing",
    "EventQuery": "engines.history.query.EventQuery",
    "WindowMeasure": "engines.history.query.Measure",
    "WindowKernel": "engines.history.kernels.WindowKernel",
    "FetchKernel": "engines.history.kernels.FetchKernel",
    "JoinKernel": "engines.history.kernels.JoinKernel",
    "SeriesKernel": "engines.series.kernel.SeriesKernel",
    "PeriodMeasure": "engines.series.measures.PeriodMeasure",
    "SeriesRoles": "forecasting.forecaster.SeriesRoles",
    "NeighboursKernel": "steps.missing.neighbours.NeighboursKernel",
    "FunctionKernel": "steps.own_code.function.FunctionKernel",
    "TransformerKernel": "steps.own_code.transform_kernels.TransformerKernel",
    "TransformerInput": "steps.own_code.transform_kernels.TransformerInput",
    "EmbeddingKernel": "steps.text.embed.EmbeddingKernel",
    "TfidfKernel": "steps.text.tfidf.TfidfKernel",
    "TextAnalyzer": "steps.text.terms.Analyzer",
}
_TAG_OF_PATH = {f"foldwise.{path}": tag for tag, path in _INTERNAL.items()}


def tag_of(cls: type) -> str | None:
    """The tag of one of foldwise's saved classes, or None for any other class."""
    if tag := _TAG_OF_PATH.get(f"{cls.__module__}.{cls.__qualname__}"):
        return PREFIX + tag
    is_public = cls.__name__ in _PUBLIC and getattr(foldwise, cls.__name__) is cls
    return PREFIX + cls.__name__ if is_public else None


def class_tagged(tag: str) -> object:
    """What a tag names, or None if this release has no such tag."""
    name = tag.removeprefix(PREFIX)
    if name in _INTERNAL:
        module, _, attribute = _INTERNAL[name].rpartition(".")
        return getattr(importlib.import_module(f"foldwise.{module}"), attribute)
    return getattr(foldwise, name) if name in _PUBLIC else None
