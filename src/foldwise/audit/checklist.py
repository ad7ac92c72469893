"""The eight kinds of leakage in Kapoor and Narayanan's taxonomy, and where an audit leaves each."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from foldwise.errors import option


@dataclass(frozen=True)
class ChecklistItem:
    """One kind of leakage. `found` counts its leaks and suspects: "checked" does not mean that there were none."""

    code: str
    name: str
    status: Literal["prevented", "checked", "question"]
    detail: str
    found: int


@dataclass(frozen=True)
class _Leakage:
    """One entry of the taxonomy.

    Attributes:
        kinds: The kinds of finding that belong to it.
        needs: The inputs of the audit that settle it.
        settled: What to say if it had them. Empty if no audit can settle it.
        question: What to ask otherwise.
        is_prevented: Whether a recipe rules it out.
    """

    code: str
    name: str
    kinds: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    settled: str = ""
    question: str = ""
    is_prevented: bool = False


_TAXONOMY = [
    _Leakage(
        "L1.1",
        "No test set",
        needs=("test",),
        settled="A test table was given; its labels played no part in judging columns.",
        question="Will the score come from rows that played no part in fitting or choosing?",
    ),
    _Leakage(
        "L1.2",
        "Preprocessing on training and test rows",
        kinds=("target encoding", "scaling", "oversampling"),
        settled="A recipe learns from training rows only. "
        "The table was searched for encoding and oversampling done earlier.",
        is_prevented=True,
    ),
    _Leakage(
        "L1.3",
        "Feature selection on training and test rows",
        settled="A recipe repeats its choice of features inside each fold. "
        "Choices made before this table are not covered.",
        is_prevented=True,
    ),
    _Leakage(
        "L1.4",
        "Duplicates",
        kinds=("duplicates",),
        needs=("test",),
        settled="Test rows were compared with training rows.",
        question="Can one record appear on both sides of the split? Pass " + option("test") + " to check.",
    ),
    _Leakage(
        "L2",
        "Features that are not legitimate",
        kinds=("copy", "trend", "presence", "formula", "part", "follow-up", "dominant", "id", "row order"),
        settled="Columns were searched for traces of the target. Only you know whether each is known when you predict.",
    ),
    _Leakage(
        "L3.1",
        "Temporal leakage",
        kinds=("future aggregate", "future window", "future date", "time overlap"),
        needs=("time",),
        settled="Dates, aggregates and windows were compared with each row's time.",
        question="Will the model predict the future? If so, pass " + option("time") + ".",
    ),
    _Leakage(
        "L3.2",
        "Training and test rows that are not independent",
        kinds=("shared entities",),
        needs=("group", "test"),
        settled="The groups of the test rows were compared with those of the training rows.",
        question="Do several rows describe one person or thing? If so, pass " + option("group") + ".",
    ),
    _Leakage(
        "L3.3",
        "Sampling bias in the test rows",
        question="Are the test rows drawn from the population that the model will serve?",
    ),
]


def checklist(raised_kinds: Collection[str], given: Collection[str]) -> list[ChecklistItem]:
    """The status of each kind, given the kinds of finding that were raised and the inputs that the audit had."""
    items = []
    for leakage in _TAXONOMY:
        found = sum(kind in leakage.kinds for kind in raised_kinds)
        if not leakage.settled or not set(leakage.needs).issubset(given):
            items.append(ChecklistItem(leakage.code, leakage.name, "question", leakage.question, found))
        else:
            prevented = leakage.is_prevented and not found
            items.append(
                ChecklistItem(
                    leakage.code, leakage.name, "prevented" if prevented else "checked", leakage.settled, found
                )
            )
    return items
