"""What `n_components` asks for: a count, a share of the variance, or Minka's estimate."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import gammaln

from fastml._core.gate import Floats
from fastml._core.parameters import check_choice, check_integer, check_real
from fastml.kernels import linear


def as_request(n_components: Any, n_samples: int, n_features: int) -> linear.principal.Request:
    most = min(n_samples, n_features)
    if isinstance(n_components, str):
        check_choice("n_components", n_components, ["mle"])
        if n_samples < n_features:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features.")
        return linear.principal.Request(most, _likeliest_rank)
    if n_components is None or isinstance(n_components, Integral):
        count = most if n_components is None else check_integer("n_components", n_components)
        if not 0 <= count <= most:
            raise ValueError(
                f"n_components={count} must be between 0 and min(n_samples, n_features)={most}."
            )
        return linear.principal.Request(count, lambda squares, weight: count)
    share = check_real("n_components, if not an integer,", n_components, above=0, below=1)
    return linear.principal.Request(most, lambda squares, weight: _rank_holding(share, squares))


def _rank_holding(share: float, squares: Floats) -> int:
    held = squares.cumsum()
    return min(
        int(np.count_nonzero(held <= share * held[-1])) + 1, max(1, int(np.count_nonzero(squares)))
    )


def _likeliest_rank(squares: Floats, weight: float) -> int:
    """Minka's Laplace approximation to the evidence for each rank of probabilistic PCA."""
    size, rounding = len(squares), np.finfo(np.float64).eps
    if size == 1 or squares[0] == 0:
        return 1
    values, ranks = np.maximum(squares / squares[0], rounding), np.arange(1, size)
    noise = values[::-1].cumsum()[::-1][1:] / (size - ranks)
    is_pair = ranks[:, None] <= np.arange(size)  # Of a kept value, and any later one.

    def log_gaps(larger: Floats, smaller: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(larger - smaller, rounding * larger)))

    gaps = (log_gaps(values[:-1, None], values) * is_pair).sum(axis=1).cumsum()
    inverses = 1 / values
    among_kept = (log_gaps(inverses, inverses[:-1, None]) * is_pair).sum(axis=0).cumsum()[:-1]
    with_noise = (log_gaps(1 / noise, inverses[:-1, None]) * is_pair[:, 1:]).sum(axis=0)
    n_angles = size * ranks - ranks * (ranks + 1) / 2
    curvature = gaps + among_kept + (size - ranks) * with_noise + n_angles * np.log(weight)

    halves = (size - ranks + 1) / 2
    prior = (gammaln(halves) - halves * np.log(np.pi) - np.log(2)).cumsum()
    fit = -weight / 2 * (np.log(values[:-1]).cumsum() + (size - ranks) * np.log(noise))
    volume = (n_angles + ranks) * np.log(2 * np.pi) - curvature - ranks * np.log(weight)
    evidence = np.where(values[:-1] > rounding, prior + fit + volume / 2, -np.inf)
    return int(ranks[evidence.argmax()])
