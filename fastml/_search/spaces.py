"""From a metric's name and options to a `Space`: a kernel metric, and a map of the points for it.

Each builder takes the data, for what it must estimate or check, and its options by keyword.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._core.gate import Data, Floats, as_floats, as_matrix, as_vector, as_weights, locate
from fastml._core.parameters import check_choice, check_real
from fastml.kernels import distances, primitives, runtime

Embedding = Callable[[Floats], Floats]


def _unchanged(points: Floats) -> Floats:
    return points


class Space(NamedTuple):
    metric: distances.Metric
    embed: Embedding = _unchanged
    embed_queries: Embedding = _unchanged
    largest_query: float = math.inf
    """The largest magnitude that cannot overflow a search."""

    @property
    def is_plain(self) -> bool:
        """Whether points are measured as they are given."""
        return self.embed is _unchanged


class Sample(NamedTuple):
    """All the points known when the space is made, and their largest magnitude."""

    parts: tuple[Floats, ...]
    magnitude: float

    @property
    def n_features(self) -> int:
        return int(self.parts[0].shape[1])

    @property
    def dtype(self) -> np.dtype[np.floating[Any]]:
        return self.parts[0].dtype

    def weights(self, w: Data) -> Floats:
        return as_weights(w, self.n_features, "w")

    def stacked(self) -> Floats:
        return np.concatenate(self.parts, dtype=np.float64)


def _norm(metric: distances.Metric, sample: Sample, scales: Floats | None) -> Space:
    """A metric that scales with the data, moved by a power of two into the range of its floats."""
    stretch = 1.0 if scales is None else float(scales.max())
    rescale = primitives.safe_scale(sample.magnitude * stretch, sample.dtype)
    if scales is not None or rescale != 1:
        scales = np.full(sample.n_features, rescale) if scales is None else scales * rescale
        metric = distances.Scaled(metric, runtime.readonly(scales), 1 / rescale)
    return Space(metric, largest_query=2.0**500 / (stretch * rescale or 1))


def euclidean(sample: Sample, *, w: Data = None) -> Space:
    return _norm(distances.Euclidean(), sample, None if w is None else np.sqrt(sample.weights(w)))


def sqeuclidean(sample: Sample, *, w: Data = None) -> Space:
    if w is None:
        return Space(distances.SquaredEuclidean(), largest_query=2.0**500)
    roots = runtime.readonly(np.sqrt(sample.weights(w)))
    metric = distances.Scaled(distances.SquaredEuclidean(), roots, 1.0)
    return Space(metric, largest_query=2.0**500 / float(roots.max()))


def manhattan(sample: Sample, *, w: Data = None) -> Space:
    return _norm(distances.Manhattan(), sample, None if w is None else sample.weights(w))


def chebyshev(sample: Sample, *, w: Data = None) -> Space:
    return _norm(distances.Chebyshev(), sample, None if w is None else np.sign(sample.weights(w)))


def minkowski(sample: Sample, *, p: float = 2, w: Data = None) -> Space:
    p = check_real("p", p, at_least=0.1, allow_infinite=True)
    if named := {1: manhattan, 2: euclidean, math.inf: chebyshev}.get(p):
        return named(sample, w=w)
    scales = None if w is None else sample.weights(w) ** (1 / p)
    stretch = 1.0 if scales is None else float(scales.max())
    if p in range(3, 8) and 2.0**-60 < sample.magnitude * stretch < 2.0**60:
        space = _norm(distances.WholeMinkowski(int(p)), sample, scales)
        return space._replace(largest_query=space.largest_query * 2.0**-360)
    return _norm(distances.Minkowski(p), sample, scales)


def hamming(sample: Sample, *, w: Data = None) -> Space:
    weights = sample.weights(w)
    return Space(distances.Hamming(weights, float(weights.sum())))


def _directions(sample: Sample, weights: Floats, shares: Floats) -> Space:
    points, roots = sample.parts[0], np.sqrt(weights / weights.max())
    directions = distances.Directions(roots, shares, origin=np.zeros(sample.n_features))
    if sample.dtype == np.float32:
        some = distances.unit_rows(as_matrix(points[:: 1 + len(points) // 16]), directions, 0, "f4")
        directions.origin[:] = some[:, : sample.n_features].mean(axis=0)
    # As in scikit-learn, a row of zeros is at distance 1 even from another such row.
    embed, embed_queries = (
        partial(distances.unit_rows, directions=directions, blank_axis=axis, dtype=sample.dtype)
        for axis in (0, 1)
    )
    return Space(distances.Cosine(), embed, embed_queries)


def cosine(sample: Sample, *, w: Data = None) -> Space:
    return _directions(sample, sample.weights(w), shares=np.empty(0))


def correlation(sample: Sample, *, w: Data = None) -> Space:
    weights = sample.weights(w)
    return _directions(sample, weights, shares=weights / weights.sum())


def _on_unit_sphere(points: Floats) -> Floats:
    latitude, longitude = points.T.astype(np.float64, order="C")
    if (bad := np.abs(latitude) > math.pi / 2 + 1e-6).any():
        raise ValueError(
            "The haversine metric takes latitude and then longitude, in radians, but a latitude is "
            f"beyond pi / 2 {locate(bad)}. Convert degrees with np.radians."
        )
    ring = np.cos(latitude)
    axes = ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)
    return runtime.readonly(np.stack(axes, axis=1))


def haversine(sample: Sample) -> Space:
    if sample.n_features != 2:
        raise ValueError(f"The haversine metric needs 2 columns; got {sample.n_features}.")
    return Space(distances.Arc(), _on_unit_sphere, _on_unit_sphere)


def _standardised(sample: Sample, option: str) -> tuple[Floats, Floats]:
    """The sample's z-scores, and one over each column's spread, or 0 where it is constant."""
    scores = sample.stacked()
    if len(scores) < 2:
        raise ValueError(f"{option} cannot be estimated from 1 sample; pass it.")
    if sample.magnitude > 1e290:
        raise ValueError(f"{option} cannot be estimated from values near {sample.magnitude:.3g}.")
    scores -= scores[0].copy()  # A constant column becomes exactly zero.
    scores -= scores.mean(axis=0)
    peaks = np.abs(scores).max(axis=0)
    scores /= np.where(peaks > 0, peaks, 1)  # So that no square overflows or vanishes.
    spreads = scores.std(axis=0, ddof=1)
    scores /= np.where(peaks > 0, spreads, 1)
    spreads = np.where(peaks > 0, peaks * spreads, math.inf)
    if spreads.min() < 1e-300:
        raise ValueError(f"Column {spreads.argmin()} varies too little to divide by its spread.")
    return scores, 1 / spreads


def seuclidean(sample: Sample, *, V: Data = None) -> Space:
    if V is None:
        return _norm(distances.Euclidean(), sample, _standardised(sample, "V")[1])
    variances = as_vector(V, "V", sample.n_features, dtype=np.float64)
    if (bad := variances <= 0).any():
        raise ValueError(f"V has a variance that is not positive {locate(bad)}.")
    return _norm(distances.Euclidean(), sample, variances**-0.5)


def _estimated_whitening(sample: Sample) -> Floats:
    scores, scales = _standardised(sample, "VI")
    values, vectors = np.linalg.eigh(scores.T @ scores / (len(scores) - 1))
    if values[0] <= len(values) * np.finfo(np.float64).eps * values[-1]:
        raise ValueError("The covariance of the data is singular, so it has no inverse. Pass VI.")
    return np.asarray(vectors.T * scales / np.sqrt(values)[:, None])


def _given_whitening(VI: Data, n_features: int) -> Floats:
    matrix = as_matrix(VI, "VI", dtype=np.float64)
    if matrix.shape != (n_features, n_features):
        raise ValueError(f"VI must have shape {(n_features, n_features)}; got {matrix.shape}.")
    # With a unit diagonal, the units of the columns cost no accuracy.
    sizes = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / sizes / sizes[:, None])
    if values[0] < -1e-6 * abs(values[-1]):
        raise ValueError("VI must be positive semi-definite.")
    return np.asarray(vectors.T * sizes * np.sqrt(values.clip(0))[:, None])


def mahalanobis(sample: Sample, *, VI: Data = None) -> Space:
    whitening = (
        _estimated_whitening(sample) if VI is None else _given_whitening(VI, sample.n_features)
    )
    axes, origin = as_matrix(whitening, "VI"), sample.parts[0][0].astype(np.float64)

    def whiten(points: Floats) -> Floats:
        whitened = np.empty(points.shape)
        distances.pairwise(distances.InnerProduct(), as_matrix(points - origin), axes, whitened)
        return runtime.readonly(whitened)

    return Space(distances.Euclidean(), whiten, whiten, 2.0**490 / (float(np.abs(axes).max()) or 1))


BUILDERS: dict[str, Callable[..., Space]] = {
    "euclidean": euclidean,
    "l2": euclidean,
    "sqeuclidean": sqeuclidean,
    "manhattan": manhattan,
    "cityblock": manhattan,
    "l1": manhattan,
    "chebyshev": chebyshev,
    "infinity": chebyshev,
    "minkowski": minkowski,
    "p": minkowski,
    "cosine": cosine,
    "correlation": correlation,
    "hamming": hamming,
    "haversine": haversine,
    "seuclidean": seuclidean,
    "mahalanobis": mahalanobis,
}


def make_space(metric: object, options: Mapping[str, Any], sample: Sample) -> Space:
    build = BUILDERS[check_choice("metric", metric, BUILDERS)]
    known = build.__kwdefaults__ or {}
    if unknown := [name for name in options if name not in known]:
        takes = " and ".join(known) or "none"
        raise ValueError(f"The {metric} metric has no option {unknown[0]!r}; it takes {takes}.")
    return build(sample, **options)


def plain_options(options: object, name: str = "metric_params") -> dict[str, Any]:
    """A copy in numbers and arrays alone, for a model to keep and pickle."""
    if not isinstance(options, Mapping):
        raise ValueError(f"{name} must be a dict; got {options!r}.")
    return {
        key: value if value is None or np.isscalar(value) else as_floats(value, key).copy()
        for key, value in options.items()
    }
