"""Models of two features, drawn over their points."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from scipy.spatial import Voronoi
from sklearn.base import is_regressor

from fastml._core.gate import Array, Data, Floats, as_matrix
from fastml._core.labels import as_labels
from fastml._core.parameters import check_flag, check_integer
from fastml.mixture._covariances import to_stack

from ._style import add_legend, axes_or_new, colours, name_axes

MOST_PIXELS_A_SIDE = 4000


def decision_regions(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    cells: bool = True,
    resolution: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane by what a model of two features predicts there.

    Centres and prototypes are ringed. Where the model answers by the nearest of them in Euclidean
    distance, as k-means and one-neighbour classifiers do, their Voronoi cells are drawn.

    Parameters
    ----------
    model : fitted classifier or clusterer
        Ours or any other, or a pipeline.
    X : array-like of shape (n_samples, 2)
        The points to draw, which also set the extent.
    y : array-like of shape (n_samples,), optional
        Their labels. By default, the model's predictions.
    cells : bool, default=True
        Whether to draw Voronoi cells where the model has them.
    resolution : int, default=400
        Predictions along each side, up to 4,000.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if is_regressor(model):
        raise ValueError("decision_regions needs a model that predicts labels, not a regressor.")
    points = _as_plane(X)
    side = check_integer("resolution", resolution, at_least=2, at_most=MOST_PIXELS_A_SIDE)
    low, high = _extent(points)
    steps = (np.arange(side)[:, None] + 0.5) / side * (high - low) + low
    grid = np.stack(np.meshgrid(*steps.T), axis=-1).reshape(-1, 2)
    predicted = as_labels(model.predict(_like(X, grid)), len(grid))
    labels = as_labels(model.predict(X) if y is None else y, len(points))
    sites = _voronoi_sites(model) if check_flag("cells", cells) else None
    names = np.unique(np.concatenate([np.unique(predicted), np.unique(labels)]))

    ax, palette = axes_or_new(ax), colours(len(names))
    image = palette[np.searchsorted(names, predicted)].reshape(side, side, 4)
    extent = low[0], high[0], low[1], high[1]
    ax.imshow(image, alpha=0.25, origin="lower", extent=extent, aspect="auto")
    if sites is not None:
        edges = LineCollection(list(_voronoi_edges(sites, low, high)), colors="0.4", linewidths=0.5)
        ax.add_collection(edges, autolim=False)
    _draw_points(ax, X, points, np.searchsorted(names, labels), names, _centres(model))
    ax.set(xlim=extent[:2], ylim=extent[2:])
    return ax


def clusters(model: Any, X: Data, *, ax: Axes | None = None) -> Axes:
    """Colour points of two features by their cluster, and ring the centres.

    Each component of a Gaussian mixture gets ellipses at one and two standard deviations.

    Parameters
    ----------
    model : fitted clusterer or mixture
        If it cannot predict, `X` must be the rows that it was fitted on.
    X : array-like of shape (n_samples, 2)
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    points = _as_plane(X)
    labels = model.predict(X) if hasattr(model, "predict") else getattr(model, "labels_", ())
    if len(labels) != len(points):
        raise ValueError("This model cannot predict, so it must be fitted, and on these rows.")
    is_mixture = hasattr(model, "covariances_")
    names = np.arange(len(model.means_)) if is_mixture else np.unique(labels)
    ax = axes_or_new(ax)
    _draw_points(ax, X, points, np.searchsorted(names, labels), names, _centres(model))
    if is_mixture:
        stack = to_stack(model.covariance_type, model.covariances_, 2)
        matrices = np.broadcast_to(
            stack if stack.ndim == 3 else stack[:, None] * np.eye(2), (len(names), 2, 2)
        )
        for mean, matrix, colour in zip(model.means_, matrices, colours(len(names)), strict=True):
            variances, axes = np.linalg.eigh(matrix)
            angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
            for deviations in 1, 2:
                width, height = 2 * deviations * np.sqrt(variances.clip(0))
                edge = (*(0.6 * colour[:3]), 1)
                ax.add_patch(Ellipse(mean, width, height, angle=angle, fill=False, ec=edge, lw=1.5))
        ax.autoscale_view()
    return ax


def _as_plane(X: Data) -> Floats:
    points = as_matrix(X, dtype=np.float64)
    if points.shape[1] != 2:
        raise ValueError(f"This picture needs 2 features; got {points.shape[1]}. PCA(2) gives two.")
    return points


def _extent(points: Floats) -> tuple[Floats, Floats]:
    low, high = points.min(axis=0), points.max(axis=0)
    margins = 0.08 * np.where(high > low, high - low, np.maximum(abs(high), 1))
    return low - margins, high + margins


def _like(X: Data, grid: Floats) -> Data:
    """A frame of the same kind if `X` is one, so that the model finds its columns."""
    return type(X)(dict(zip(X.columns, grid.T, strict=True))) if hasattr(X, "columns") else grid


def _centres(model: Any) -> Floats | None:
    names = ["cluster_centers_", "prototypes_", *["means_"] * hasattr(model, "covariances_")]
    return next((getattr(model, name) for name in names if hasattr(model, name)), None)


def _voronoi_sites(model: Any) -> Floats | None:
    metric = getattr(model, "effective_metric_", getattr(model, "metric", "euclidean"))
    if metric not in ("euclidean", "l2", "sqeuclidean") or getattr(model, "metric_params", None):
        return None
    if getattr(model, "_k", None) == 1:
        return np.asarray(model._points if model._rows is None else model._points[model._rows])
    # Mixtures and bisecting k-means have centres, but do not answer by the nearest.
    is_by_nearest = not hasattr(model, "covariances_") and not hasattr(model, "bisecting_strategy")
    return _centres(model) if is_by_nearest else None


def _voronoi_edges(sites: Floats, low: Floats, high: Floats) -> Floats:
    """Four far corners close every cell, out of sight, and let Qhull take one or two sites."""
    middle = (low + high) / 2
    reach = 10 * max((high - low).max(), abs(sites - middle).max())
    corners = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    diagram = Voronoi(np.concatenate([np.unique((sites - middle) / reach, axis=0), corners]))
    is_between_sites = diagram.ridge_points.max(axis=1) < len(diagram.points) - len(corners)
    return np.asarray(
        diagram.vertices[np.array(diagram.ridge_vertices)[is_between_sites]] * reach + middle
    )


def _draw_points(
    ax: Axes, X: Data, points: Floats, codes: Array, names: Array, centres: Floats | None
) -> None:
    palette, size = colours(len(names)), float(np.clip(8000 / len(points), 1, 18))
    is_crowd = len(points) > 5000  # As vectors, they would make a file too slow to open.
    ax.scatter(
        points[:, 0], points[:, 1], s=size, c=palette[codes], linewidths=0, rasterized=is_crowd
    )
    if centres is not None:
        ax.scatter(
            centres[:, 0], centres[:, 1], s=60, facecolors="none", edgecolors="black", zorder=3
        )
    handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in palette]
    add_legend(ax, handles, names.tolist())
    name_axes(ax, *getattr(X, "columns", ("feature 0", "feature 1")))
