"""Everything that a run has to say, as plain JSON data. The report draws it, and summary.json is exactly this."""

from dataclasses import dataclass, field
from typing import Any

from foldwise.evaluate.result import Records


@dataclass
class Contents:
    """All that a report shows, as plain data. Any string may hold a user's text, such as a column name or a level."""

    # The answer. Scores are cross-validated, on rows that exclude the locked ones.
    target: str
    task: str  # "binary", "multiclass" or "regression"
    classes: list[str]  # the positive class of a binary task is last
    metric: str
    higher_is_better: bool
    score: float
    error: float  # its standard error
    estimates: str  # completes "The score estimates performance on ..."
    model: str  # the recommended candidate's name
    warnings: list[str]  # what to look at, gravest first
    rows: dict[str, int]  # read, unlabelled, training, locked
    metrics: dict[str, float | None]
    fold_scores: list[float | None]
    # candidate, score, error, difference and difference_error (paired, from the best), columns, seconds, baseline,
    # verdict ("recommended", "best", "within noise", "worse" or "baseline")
    comparison: Records
    # Once finalized: metric, score, error, rows, optimistic, summary, metrics. If the model was then fitted on a
    # sample, refitted_on is its number of rows.
    test: dict[str, Any] | None = None
    threshold: dict[str, Any] | None = None  # rule, threshold, flagged, precision, recall, f1, summary
    # A role that the fit found unasked: role ("group" or "time"), column, summary, random_score, random_error.
    split: dict[str, Any] | None = None
    caveats: list[str] = field(default_factory=list)  # those of the warnings that also bear on the test score

    # Leaks. `audit` is Audit.to_dict(): findings (columns, kind, verdict, evidence, fix), leaks, suspects and
    # checklist (code, name, status, detail, found).
    audit: dict[str, Any] | None = None
    left_out: list[str] = field(default_factory=list)  # the leaks that the model does not read
    without_suspects: dict[str, Any] | None = None  # columns, score, error

    # The fitted model.
    prediction_notes: list[str] = field(default_factory=list)  # on exposure, intervals and recalibration
    column_notes: list[str] = field(default_factory=list)  # which columns were left out or retyped, and why
    estimator: str = ""
    features: int = 0
    treatments: Records = field(default_factory=list)  # column, type, steps, features, why
    steps: Records = field(default_factory=list)  # in order: step, code, columns (the inputs behind it), features
    code: str = ""
    # What the search found, most useful first: formula, gain, sources, words, and for the first few a shape (columns,
    # ordered, measure, and cells of values, rows, observed and, with two columns, group).
    discoveries: Records = field(default_factory=list)
    is_recalibrated: bool = False
    could_take_log: bool = False  # the target is a positive number that the model does not already fit on a log scale
    # For a linear model: equation, warnings, unique, terms (how many), effects_summary, scale, and the most
    # influential coefficients ([class], feature, columns, coefficient, [odds_ratio], reference, influence) and
    # effects ([class], column, value, against, effect, [odds_ratio]).
    explanation: dict[str, Any] | None = None

    # For a scorecard or a rating table: summary, and the rows of its `columns` and of its `bins`, the base first.
    scorecard: dict[str, Any] | None = None

    # What the out-of-fold predictions show.
    importance: Records = field(default_factory=list)  # name, columns, importance, deviation; largest first
    # column, summary, measure, ordered, cells (values, rows, observed, predicted)
    shapes: Records = field(default_factory=list)
    calibration: Records = field(default_factory=list)  # predicted, observed, rows
    lift: Records = field(default_factory=list)  # binary: top, precision, recall, lift
    roc: Records = field(default_factory=list)  # binary: threshold, flagged, false_positive_rate, recall, precision
    # summary, pairs (actual, predicted, rows, share), and with a threshold `at`, its point on the curves of `roc`
    confusion: dict[str, Any] | None = None
    residuals: Records = field(default_factory=list)  # regression, a sample: actual, prediction
    segments_summary: str = ""
    segments: Records = field(default_factory=list)  # column, values, rows, error, times_average, share_of_error
    # row (from 1, in the file), actual, prediction, [probability_of_actual], error, then the id and the top columns
    worst_rows: Records = field(default_factory=list)

    # How the run was made, which `finalize` repeats.
    source: str = ""
    version: str = ""
    seconds: float = 0.0
    model_digest: str = ""  # the SHA-256 of the model.fw that was written with this summary
    settings: dict[str, Any] = field(default_factory=dict)
