"""Escaping local minima by breathing (Fritzke, "Breathing k-means", arXiv:2006.15666).

Each cycle adds centres where the error is high, runs Lloyd, removes as many of the least useful,
and runs Lloyd again. The breath grows shallower each time that a cycle does not help.
"""

import numpy as np

from ..distances import Neighbours, SquaredEuclidean, empty_neighbours, nearest
from ..runtime import Floats, readonly
from .lloyd import Clustering, Lloyd
from .means import squared_errors

DEEPEST_BREATH = 5
# A cycle helps if it takes this share off the error.
LEAST_GAIN = 1e-4
MOST_CYCLES = 1000


def refine(problem: Lloyd, best: Clustering, rng: np.random.RandomState) -> Clustering:
    k, current = len(best.centres), best
    depth = min(DEEPEST_BREATH, k, len(problem.weights) - k) if k > 1 else 0
    for _ in range(MOST_CYCLES):
        if depth == 0 or best.inertia == 0:
            break
        crowded = problem.run(_with_more_centres(problem, current, depth, rng))
        current = problem.run(_with_fewer_centres(problem, crowded.centres, depth))
        if current.inertia >= best.inertia * (1 - LEAST_GAIN):
            depth -= 1
        if current.inertia < best.inertia:
            best = current
    return best


def _with_more_centres(
    problem: Lloyd, current: Clustering, count: int, rng: np.random.RandomState
) -> Floats:
    """Give each of the worst clusters a second centre, a small random step away."""
    errors = problem.weights * squared_errors(problem.points.exact, current.centres, current.labels)
    by_cluster = np.bincount(current.labels, errors, len(current.centres))
    worst = np.argsort(-by_cluster, kind="stable")[:count]
    step = 0.01 * np.sqrt(current.inertia / problem.weights.sum())
    twins = current.centres[worst] + step * rng.uniform(
        -0.5, 0.5, (count, current.centres.shape[1])
    )
    return np.concatenate([current.centres, twins])


def _with_fewer_centres(problem: Lloyd, centres: Floats, count: int) -> Floats:
    """Drop the centres that their points would miss least, but never two nearest neighbours."""
    errors, labels = _two_nearest(centres, problem.points.exact)
    uses = np.bincount(labels[:, 0], problem.weights * (errors[:, 1] - errors[:, 0]), len(centres))
    neighbours = _two_nearest(centres, centres)[1][:, 1]
    dropped: list[int] = []
    spared: set[int] = set()
    for centre in np.argsort(uses, kind="stable").tolist():
        if centre not in spared and len(dropped) < count:
            dropped.append(centre)
            if len(spared) + count < len(centres):
                spared.add(neighbours[centre])
    return np.delete(centres, dropped, axis=0)


def _two_nearest(centres: Floats, queries: Floats) -> Neighbours:
    found = empty_neighbours(len(queries), 2, np.float64)
    nearest(SquaredEuclidean(), readonly(centres), None, queries, found)
    return found
