"""Each picture draws what the model holds, and users' labels stay text."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline

from fastml import cluster, mdp, plot
from fastml.decomposition import PCA
from fastml.mixture import GaussianMixture
from fastml.model_selection import select_model
from fastml.naive_bayes import GaussianNB
from fastml.neighbors import CondensedNeighborsClassifier, KNeighborsClassifier
from fastml.neural_network import MLPClassifier
from fastml.preprocessing import StandardScaler
from tests.reference import cloud

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LABELS = np.arange(60) % 3
X = cloud("normal", 60, 2) @ [[1, 0.5], [0, 1]] + 4 * np.eye(3, 2)[LABELS]
TEXTS = ["$5 to $10", r"_$\bad{$", r"<b>&amp; \$"]


@pytest.fixture
def ax():
    return Figure().subplots()


def written(ax):
    """The texts in the picture, once it has been rendered."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.BytesIO(), format="svg")
    return {element.text for element in ElementTree.fromstring(file.getvalue()).iter()}


def lines_in(ax):
    return [each for each in ax.collections if isinstance(each, LineCollection)]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_regions_have_the_colours_of_their_points_and_labels_stay_text(ax, frame):
    table, y = frame({"$a$": X[:, 0], "$b^$": X[:, 1]}), np.array(TEXTS)[LABELS]
    model = make_pipeline(StandardScaler(), GaussianNB()).fit(table, y)
    assert plot.decision_regions(model, table, ax=ax) is ax
    left, right, bottom, top = ax.images[0].get_extent()
    columns, rows = ((X - [left, bottom]) / [right - left, top - bottom] * 400).astype(int).T
    assert_allclose(ax.images[0].get_array()[rows, columns], ax.collections[0].get_facecolors())
    assert written(ax) >= {*TEXTS, "$a$", "$b^$"}


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize(
    ("model", "sites"),
    [
        (cluster.KMeans(2, random_state=0), "cluster_centers_"),
        (CondensedNeighborsClassifier(), "prototypes_"),
        (KNeighborsClassifier(1), "_points"),
    ],
)
def test_a_cells_edge_is_equally_near_two_sites(ax, model, sites, offset):
    plot.decision_regions(model.fit(X + offset, LABELS), X + offset, resolution=9, ax=ax)
    middles = np.mean(lines_in(ax)[0].get_segments(), axis=1)
    nearest = np.sort(cdist(middles, getattr(model, sites)), axis=1)
    assert_allclose(nearest[:, 0], nearest[:, 1], atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(3),
        KNeighborsClassifier(1, p=1),
        cluster.BisectingKMeans(3),
        GaussianMixture(2),
    ],
    ids=repr,
)
def test_no_cells_where_the_nearest_site_does_not_decide(ax, model):
    assert not lines_in(plot.decision_regions(model.fit(X, LABELS), X, resolution=9, ax=ax))


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_ellipses_lie_at_one_and_two_deviations(ax, kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    plot.clusters(model, X, ax=ax)
    precision = model.precisions_ if kind == "tied" else model.precisions_[0]
    precision = precision if np.ndim(precision) == 2 else precision * np.eye(2)
    circle = np.c_[np.cos(np.arange(7)), np.sin(np.arange(7))]
    for deviations, ellipse in zip((1, 2), ax.patches, strict=False):
        rim = ellipse.get_patch_transform().transform(circle)
        assert_allclose(cdist(rim, model.means_[:1], "mahalanobis", VI=precision), deviations)


@pytest.mark.parametrize("max_leaves", [60, 7])
def test_the_dendrogram_is_scipys(ax, max_leaves):
    model = cluster.AgglomerativeClustering(3).fit(X)
    plot.dendrogram(model, max_leaves=max_leaves, ax=ax)
    theirs = hierarchy.dendrogram(model.linkage_matrix_, max_leaves, "lastp", no_plot=True)
    links = np.stack([(np.array(theirs["icoord"]) - 5) / 10, theirs["dcoord"]], axis=-1)
    assert_allclose(lines_in(ax)[0].get_segments(), links[np.argsort(links[:, 1, 1])])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == theirs["ivl"]


def test_leaves_and_parameter_values_stay_text(ax):
    assert written(plot.dendrogram(cluster.linkage(X[:3]), labels=TEXTS, ax=ax)) >= set(TEXTS)
    walk = select_model(
        GaussianNB(), X, LABELS, param_name="var_smoothing", param_range=[9, 1, 0.1]
    )
    walk.param_name, walk.param_range = "$x$", TEXTS
    assert written(plot.validation_curve(walk, ax=Figure().subplots())) >= {*TEXTS, "$x$"}


def test_curves_hold_the_models_numbers(ax):
    pca = PCA().fit(X)
    assert_allclose(plot.explained_variance(pca, ax=ax).lines[0].get_ydata()[-1], 1)
    assert_array_equal(ax.patches[0].get_data().values, pca.explained_variance_ratio_)

    walk = select_model(
        KNeighborsClassifier(), X, LABELS, param_name="n_neighbors", param_range=[45, 5, 1]
    )
    ax = plot.validation_curve(walk, ax=Figure().subplots())
    assert_array_equal(ax.lines[1].get_data(), [[45, 5, 1], walk.validation_curve])
    assert ax.lines[2].get_xdata()[0] == walk.best_value
    assert ax.xaxis_inverted()

    network = MLPClassifier((4,), max_iter=6, early_stopping=True, random_state=0).fit(X, LABELS)
    losses, norms = plot.training_curves(network, ax=Figure().subplots()).figure.axes
    assert_array_equal(losses.lines[1].get_ydata(), network.validation_loss_curve_)
    assert_array_equal([line.get_ydata() for line in norms.lines], network.gradient_norms_.T)


def corridor():
    """Two rows of three cells. Actions go left or up, and the top left corner is the end."""
    targets = [[0, 0], [0, 1], [1, 2], [3, 0], [3, 1], [4, 2]]
    return mdp.MDP(np.eye(6)[targets], [[-1, -1.5]] * 6, gamma=0.9, terminal=np.arange(6) == 0)


@pytest.mark.parametrize("solve", [mdp.solve, lambda model: mdp.backward_induction(model, 9)])
def test_arrows_follow_the_policy(ax, solve):
    plot.grid_values(solve(corridor()), (2, 3), moves=[(0, -1), (-1, 0)], ax=ax)
    (arrows,) = (each for each in ax.collections if isinstance(each, Quiver))
    assert_allclose(ax.images[0].get_array()[0], [0, -1, -1.9], atol=1e-6)
    assert_array_equal(np.sign([arrows.U, arrows.V]), [[-1, -1, 0, -1, -1], [0, 0, -1, 0, 0]])
    assert "value" in written(ax)


def test_new_axes_are_made_by_default():
    from matplotlib import pyplot

    matplotlib.use("agg")
    ax = plot.grid_values(mdp.QLearning(n_episodes=9).fit(corridor()), (2, 3))
    assert ax.figure is pyplot.gcf()
    pyplot.close("all")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.decision_regions(GaussianNB(), np.eye(3)), "needs 2 features"),
        (lambda: plot.decision_regions(GaussianNB(), X), "not fitted"),
        (lambda: plot.clusters(cluster.AgglomerativeClustering().fit(X), X[:9]), "on these rows"),
        (lambda: plot.dendrogram(cluster.AgglomerativeClustering()), "needs a fitted"),
        (lambda: plot.dendrogram([[0, 1, 1, 2], [0, 3, 2, 3]]), "not a valid linkage"),
        (lambda: plot.dendrogram(cluster.linkage(X), labels=["a"]), "each of the 60 leaves"),
        (lambda: plot.explained_variance(PCA()), "needs a fitted PCA"),
        (lambda: plot.grid_values(mdp.solve(corridor()), (2, 2)), "6 states"),
        (lambda: plot.grid_values(mdp.solve(corridor()), (2, 3), moves=[(0, 1)]), "2 actions"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
