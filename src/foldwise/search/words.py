"""What the target says of the words that a category's labels share."""

from dataclasses import replace

import numpy as np

from foldwise.program.binning import commonest
from foldwise.search.labelled import LabelledSample
from foldwise.search.profile import ColumnSummary
from foldwise.search.screening import Residuals
from foldwise.search.survey import Survey
from foldwise.steps.text.terms import Analyzer, distinct_texts

_MIN_Z_SCORE = 2.0
_COMMON_WORDS = 24  # about as many as the leading components of TF-IDF are made of
_SMALL_CATEGORY = 60  # levels


def with_word_effects(survey: Survey, name: str, labelled: LabelledSample, residuals: Residuals) -> ColumnSummary:
    """The column's summary, with whether different labels that share a word also share a residual.

    Common words often repeat another column, as "4WD" in a car's name does, so they are judged beyond the others.
    """
    summary, texts = survey.columns[name], distinct_texts(survey.rows.values([survey.scope.column(name)])[0])
    pieces = Analyzer(False, 1, 1, any_script=True).count(texts.levels)
    if len(pieces) > 1:  # labels long enough to be counted in several pieces are as good as free text
        return summary
    words = pieces[0].matrix.sign()
    common = words[:, commonest(words.getnnz(axis=0), _COMMON_WORDS)]
    unexplained = residuals
    for other in survey.named("category"):
        if other != name and survey.columns[other].distinct <= _SMALL_CATEGORY:
            levels = survey.rows.grouping((survey.scope.column(other),)).codes[labelled.rows]
            unexplained = unexplained.beyond_bins(levels.astype(np.intp))
    of_all, of_common = (
        left.summed(texts.codes[labelled.rows], len(texts.levels)).evidence_of_sets(members).z_score
        for left, members in ((residuals, words), (unexplained, common))
    )
    return replace(summary, shares_words=of_all > _MIN_Z_SCORE, common_words_matter=of_common > _MIN_Z_SCORE)
