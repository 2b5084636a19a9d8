"""Linear discriminants, from class means m and a covariance Σ that all classes share.

With priors p, and M the means less their average pᵀm, class c scores

    (x - pᵀm)ᵀ Σ⁻¹M_c - M_cᵀ Σ⁻¹M_c / 2 + log p_c.

The projection's axes are the combinations of the Σ⁻¹M_c that spread the means most. So only Σ⁻¹M
is ever needed, and it is solved for with each column's scale divided out.
"""

import numpy as np

from ..primitives import Moments
from ..runtime import Floats
from . import eigen
from .solvers.row_products import row_products

# A column that is constant within classes tells them apart perfectly. It gets this share of its
# variance between them, which makes it decisive and leaves float64 room for the other columns.
LEAST_WITHIN = 1e-10
ROUNDING = 1e-14


def least_variances(moments: Moments) -> Floats:
    return np.asarray(LEAST_WITHIN * moments.pooled().variances[0])


def solve_tall(
    covariance: Floats, least: Floats, means: Floats, tol: float, has_spare_rows: bool
) -> Floats:
    """Σ⁻¹M. A direction whose spread within classes is below `tol` is held at `tol`.

    Without rows to spare, such directions separate the classes by chance, and are dropped.
    """
    covariance = covariance.copy()
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), least))
    scales, values, vectors = eigen.correlation_eigenpairs(covariance)
    floor = max(tol**2, ROUNDING * values[0])
    inverses = np.where(values > floor, 1 / np.maximum(values, floor), has_spare_rows / floor)
    vectors /= np.where(scales > 0, scales, np.inf)
    with eigen.quietly(len(vectors)):
        return np.asarray((means @ vectors.T * inverses) @ vectors)


def solve_wide(root: Floats, ridge: Floats, least: Floats, means: Floats, tol: float) -> Floats:
    """Σ⁻¹M for Σ = RᵀR + diag(ridge), through the Gram matrix of R, which is overwritten."""
    variances = np.einsum("ij,ij->j", root, root) + ridge
    is_sharp, has_ridge = variances <= least, ridge.any()
    scales = np.sqrt(
        np.where(is_sharp, np.inf, np.maximum(ridge, least) if has_ridge else variances)
    )
    root /= scales
    scaled, (values, vectors) = means / scales, eigen.all_eigenpairs(row_products(root))
    overlaps = scaled @ root.T @ vectors.T
    if has_ridge:  # Woodbury's identity.
        solved = scaled - (overlaps / (1 + values)) @ vectors @ root
    else:
        is_kept = values > max(tol**2, ROUNDING * values[0])
        solved = (overlaps / np.where(is_kept, values, np.inf) ** 2) @ vectors @ root
    return np.asarray(solved / scales + means / np.where(is_sharp & (least > 0), least, np.inf))


def discriminant_axes(means: Floats, solved: Floats, priors: Floats) -> tuple[Floats, Floats]:
    """The variance between classes along each axis, and the axes as rows, of variance 1 within."""
    roots = np.sqrt(priors)[:, None]
    means, solved = roots * means, roots * solved
    if len(means) > means.shape[1]:  # Many classes span no more than the columns do.
        basis = np.linalg.qr(means)[0].T
        means, solved = basis @ means, basis @ solved
    values, mixes = eigen.all_eigenpairs(means @ solved.T)
    values[values <= ROUNDING * values[0]] = 0
    return values, mixes @ solved / np.sqrt(np.where(values > 0, values, np.inf))[:, None]
