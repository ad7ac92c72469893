"""Upgrades of a saved file's JSON content, one function for each format version before the current one."""

from collections.abc import Callable
from typing import Any

from foldwise.store.tags import PREFIX

# Version 1 named each class by its module path. A class that is not listed has its own name as its tag.
_VERSION_1_TAGS = {
    "Fitted": "FittedRecipe",
    "Outcome": "Target",
    "Profile": "ColumnProfile",
    "Timing": "EventTiming",
    "Reading": "EventQuery",
    "Measure": "WindowMeasure",
    "Windows": "WindowKernel",
    "Fetch": "FetchKernel",
    "Lookup": "JoinKernel",
    "Neighbours": "NeighboursKernel",
    "Call": "FunctionKernel",
    "Transform": "TransformerKernel",
    "Layout": "TransformerInput",
    "Embeddings": "EmbeddingKernel",
    "TermWeights": "TfidfKernel",
    "Analyzer": "TextAnalyzer",
}


def upgraded(content: Any, version: int) -> Any:
    """The content of a file of that format version, as the current version would hold it."""
    for upgrade in _UPGRADES[version - 1 :]:
        content = upgrade(content)
    return content


def _tag_for(name: str) -> str:
    if not name.startswith("foldwise."):
        return name
    class_name = name.rpartition(".")[2]
    return PREFIX + _VERSION_1_TAGS.get(class_name, class_name)


def _with_tags(value: Any) -> Any:
    """The content of a version-1 file, with tags in place of the module paths of foldwise's classes."""
    match value:
        case {"step": [str(name), _]} | {"record": [str(name), _]} | {"estimator": [str(name), _]}:
            ((kind, (_, fields)),) = value.items()
            return {kind: [_tag_for(name), _with_tags(fields)]}
        case dict():
            return {key: _with_tags(item) for key, item in value.items()}
        case list():
            return [_with_tags(item) for item in value]
    return value


_UPGRADES: list[Callable[[Any], Any]] = [_with_tags]
