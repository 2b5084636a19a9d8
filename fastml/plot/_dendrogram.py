"""The tree of a hierarchical clustering."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fastml._core.gate import Data, as_floats
from fastml._core.parameters import check_integer
from fastml.cluster._cutting import read_children

from ._style import AS_TEXT, axes_or_new, colours, fitted_attribute

MOST_LEAVES = 2000


def dendrogram(
    tree: Any,
    *,
    labels: Data = None,
    n_clusters: int | None = None,
    max_leaves: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """The last merges of a hierarchical clustering, each at its height.

    Parameters
    ----------
    tree : fitted AgglomerativeClustering or BisectingKMeans, or a linkage matrix
    labels : sequence, optional
        A name for each leaf of the whole tree. By default, its number.
    n_clusters : int, optional
        Colour so many clusters. By default, as many as the model has.
    max_leaves : int, default=40
        Up to 2,000. Beyond it, a branch ends with its number of leaves in brackets.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if hasattr(tree, "fit"):
        n_clusters = getattr(tree, "n_clusters_", 1) if n_clusters is None else n_clusters
        tree = fitted_attribute(tree, "linkage_matrix_", "hierarchical clustering of fastml's")
    matrix = as_floats(tree, "tree", dtype=np.float64)
    children, n = read_children(matrix), len(matrix) + 1
    names = range(n) if labels is None else list(labels)
    if len(names) != n:
        raise ValueError(f"labels must name each of the {n:,} leaves; got {len(names):,}.")
    k = check_integer("n_clusters", 1 if n_clusters is None else n_clusters, at_least=1, at_most=n)
    n_shown = min(n, check_integer("max_leaves", max_leaves, at_least=1, at_most=MOST_LEAVES))

    if len(np.unique(children)) < children.size:
        raise ValueError("tree is not a valid linkage matrix: it merges a cluster twice.")

    # Nodes are numbered in the order of merging, so the top m - 1 merges leave m branches.
    first_shown, first_grey = 2 * n - n_shown, 2 * n - k
    ends: list[int] = []
    groups: dict[int, int] = {}
    waiting = [(2 * n - 2, -1)]
    while waiting:
        node, group = waiting.pop()
        groups[node] = group = node if group < 0 and node < first_grey else group
        if node < first_shown:
            ends.append(node)
        else:
            waiting += [(child, group) for child in children[node - n, ::-1].tolist()]

    tops = {node: (float(place), 0.0) for place, node in enumerate(ends)}
    roots = [node for node, group in groups.items() if node == group]
    palette, links = dict(zip(roots, colours(len(roots)), strict=True)), []
    for node in range(first_shown, 2 * n - 1):
        (left, right), height = map(tops.__getitem__, children[node - n]), matrix[node - n, 2]
        links.append([left, (left[0], height), (right[0], height), right])
        tops[node] = (left[0] + right[0]) / 2, height
    shades = [palette.get(groups[node], "0.4") for node in range(first_shown, 2 * n - 1)]

    ax = axes_or_new(ax)
    ax.add_collection(LineCollection(links, colors=shades))
    ax.autoscale_view()
    ticks = [str(names[node]) if node < n else f"({matrix[node - n, 3]:,.0f})" for node in ends]
    ax.set_xticks(range(n_shown), ticks, rotation=90, fontsize="small", **AS_TEXT)
    ax.set(xlim=(-1, n_shown), ylim=(0, None), ylabel="height")
    return ax
