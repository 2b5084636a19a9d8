"""The four covariance types, their precision factors, and the floor under them.

Every type is handled as a stack: (components, features, features), a stack of one for "tied", or
(components, features) for the diagonal types. `from_stack` gives scikit-learn's shapes.
"""

import numpy as np
from scipy.linalg import solve_triangular

from fastml._core.gate import Floats
from fastml.kernels import mixture

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
RELATIVE_FLOOR = 1e-6
SAMPLE = 1024


def public_shape(kind: str, k: int, depth: int) -> tuple[int, ...]:
    return {
        "full": (k, depth, depth),
        "tied": (depth, depth),
        "diag": (k, depth),
        "spherical": (k,),
    }[kind]


def to_stack(kind: str, values: Floats, depth: int) -> Floats:
    if kind == "spherical":
        return values[:, None].repeat(depth, axis=1)
    return values[None] if kind == "tied" else values


def from_stack(kind: str, stack: Floats) -> Floats:
    return np.asarray(stack[0] if kind == "tied" else stack[:, 0] if kind == "spherical" else stack)


def constrain(kind: str, covariances: Floats, weights: Floats, floor: Floats) -> Floats:
    """Each component's own covariance, pooled as the type demands, and lifted by the floor."""
    if kind == "tied":
        covariances = np.einsum("k,kij->ij", weights, covariances)[None]
    if covariances.ndim == 3:
        return covariances + np.diag(floor)
    lifted = covariances.clip(0) + floor
    return lifted if kind == "diag" else to_stack(kind, lifted.mean(axis=1), len(floor))


def precision_factors(covariances: Floats) -> Floats:
    """The upper triangular U with U U' the inverse of each, or `LinAlgError`."""
    if covariances.ndim == 2:
        if not covariances.min() > 0:
            raise np.linalg.LinAlgError
        return covariances**-0.5
    return mixture.inverse_factors(covariances)


def precisions_from(factors: Floats) -> Floats:
    return factors**2 if factors.ndim == 2 else factors @ factors.swapaxes(1, 2)


def from_precisions(precisions: Floats) -> tuple[Floats, Floats]:
    """The covariances and precision factors for a stack that the user gave."""
    sizes = np.sqrt(np.abs(np.einsum("kii->ki", precisions))) if precisions.ndim == 3 else None
    try:
        if sizes is None:
            return precision_factors(precisions) ** 2, np.sqrt(precisions)
        if (
            np.abs(precisions - precisions.swapaxes(1, 2))
            > 1e-5 * sizes[:, None] * sizes[:, :, None]
        ).any():
            raise np.linalg.LinAlgError
        upper = np.linalg.cholesky(precisions[:, ::-1, ::-1])[:, ::-1, ::-1]
        return precisions_from(precision_factors(precisions)), upper
    except np.linalg.LinAlgError:
        raise ValueError("precisions_init must be symmetric and positive definite.") from None


def colour(noise: Floats, factor: Floats) -> Floats:
    """Give rows of standard normal noise the covariance whose precision factor is `factor`."""
    return noise / factor if factor.ndim == 1 else solve_triangular(factor, noise.T, trans="T").T


def relative_floor(sample: Floats, variances: Floats, k: int) -> Floats:
    """A millionth of each feature's squared scale, given a sample of about SAMPLE rows.

    Far-apart clusters or outliers make the variance a poor scale. The narrowest stretch of values
    that holds a quarter of a component's share ignores them, so that is used where it is smaller,
    down to a thousandth of the spread.
    """
    sample = np.sort(sample, axis=0).astype(np.float64)
    count = max(1, len(sample) // (4 * k))
    widths = sample[count:] - sample[:-count]
    narrowest = np.min(widths, axis=0, where=widths > 0, initial=np.inf)
    scales = (narrowest**2).clip(RELATIVE_FLOOR * variances, variances)
    # A constant feature has no scale of its own.
    typical = scales[scales > 0].mean() if scales.any() else 1.0
    return RELATIVE_FLOOR * np.where(scales > 0, scales, typical)
