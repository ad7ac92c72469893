"""Finding the blocks of a ridge model that the other columns have made redundant."""

from collections.abc import Sequence

import numpy as np

from foldwise.search.ridge import IncrementalRidge


def redundant_blocks(model: IncrementalRidge, blocks: Sequence[slice], min_evidence: float) -> list[int]:
    """The numbers of the blocks of the design whose evidence, given all the other columns, is too weak.

    The weakest goes first, and the rest are judged again without it. Evidence is the Savage-Dickey ratio.
    """
    if not blocks:
        return []
    first, on_all_rows = min(block.start for block in blocks), model.fits[-1]
    covariance, coefficients = on_all_rows.factor.covariance(first), on_all_rows.coefficients[first:]
    left = {number: slice(block.start - first, block.stop - first) for number, block in enumerate(blocks)}

    def evidence(number: int) -> float:
        own, values = covariance[left[number], left[number]], coefficients[left[number]]
        fit = np.sum(values * np.linalg.solve(own, values)) / model.noise
        narrowing = np.linalg.slogdet(own * model.penalties[blocks[number].start])[1]
        return float(fit + values.shape[1] * narrowing) / 2

    while left and evidence(weakest := min(left, key=evidence)) < min_evidence:
        block = left.pop(weakest)
        effect = np.linalg.solve(covariance[block, block], covariance[block]).T
        coefficients = coefficients - effect @ coefficients[block]
        covariance = covariance - effect @ covariance[block]
    return [number for number in range(len(blocks)) if number not in left]
