"""The rows of highest score, in a form that merges."""

from typing import NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices


class Picks(NamedTuple):
    """Highest score first, with ties to the lowest row."""

    wanted: int
    scores: Floats
    rows: Indices
    points: Floats

    def merged(self, other: Picks) -> Picks:
        both: list[Array] = [np.concatenate(pair) for pair in zip(self[1:], other[1:], strict=True)]
        scores, rows, points = both
        order = np.lexsort((rows, -scores))[: self.wanted]
        return Picks(self.wanted, scores[order], rows[order], points[order])


def pick(X: Floats, scores: Floats, wanted: int, first_row: int = 0) -> Picks:
    """Up to `wanted` rows of `X`, numbered from `first_row`. A score of zero is never picked."""
    # The least of `wanted` stretches' maxima is a threshold that few rows pass, and enough do.
    stretches = scores[: len(scores) - len(scores) % wanted].reshape(wanted, len(scores) // wanted)
    least = max(stretches.max(axis=1, initial=0).min(), np.finfo(scores.dtype).smallest_subnormal)
    rows = np.flatnonzero(scores >= least)
    rows = rows[np.argsort(-scores[rows], kind="stable")[:wanted]]
    return Picks(wanted, scores[rows], rows + first_row, X[rows])
