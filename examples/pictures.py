"""Draw the manual's pictures: `python examples/pictures.py docs/pictures`."""

import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits, load_iris, make_blobs, make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml import plot

MOONS = make_moons(300, noise=0.2, random_state=0)
BLOBS = make_blobs(600, centers=5, cluster_std=[1, 1.4, 0.6, 1, 0.8], random_state=3)
DIGITS = load_digits(return_X_y=True)
MAZE = ["..#.....", "..#.##..", "....#..#", "###.#...", "....#.#.", ".##...#G"]
MOVES = (0, -1), (1, 0), (0, 1), (-1, 0)


def regions(model, data):
    return lambda ax: plot.decision_regions(model.fit(*data), *data, ax=ax)


def clusters(model, X):
    return lambda ax: plot.clusters(model.fit(X), X, ax=ax)


def validation(ax):
    model, walk = fastml.svm.SVC(), {"param_name": "gamma", "param_range": np.logspace(-2, 3, 11)}
    plot.validation_curve(fastml.model_selection.select_model(model, *MOONS, **walk), ax=ax)


def training(ax):
    model = fastml.neural_network.MLPClassifier((64, 32), early_stopping=True, random_state=0)
    plot.training_curves(model.fit(DIGITS[0] / 16, DIGITS[1]), ax=ax)


def maze(ax):
    cells, shape = np.array([list(row) for row in MAZE]), (len(MAZE), len(MAZE[0]))
    transitions = np.zeros((cells.size, len(MOVES), cells.size))
    for state, action in np.ndindex(transitions.shape[:2]):
        cell = np.add(divmod(state, shape[1]), MOVES[action])
        target = np.ravel_multi_index(cell, shape, mode="clip")
        transitions[state, action, state if cells.flat[target] == "#" else target] = 1
    rewards, ends = transitions[:, :, -1], cells.ravel() != "."
    model = fastml.mdp.MDP(transitions, rewards, gamma=0.9, terminal=ends)
    plot.grid_values(fastml.mdp.solve(model), shape, moves=MOVES, ax=ax)


def manhattan_cells(ax):
    model = fastml.neighbors.KNeighborsClassifier(1, metric="manhattan")
    regions(model, (np.random.default_rng(4).random((9, 2)), np.arange(9)))(ax)
    ax.get_legend().remove()


PICTURES = {
    "distances": manhattan_cells,
    "neighbors": regions(fastml.neighbors.CondensedNeighborsClassifier(), MOONS),
    "k-means": regions(fastml.cluster.KMeans(5, random_state=0), BLOBS[:1]),
    "mixtures": clusters(
        fastml.mixture.GaussianMixture(5, random_state=0), BLOBS[0] @ [[1, 0.5], [0, 0.6]]
    ),
    "hierarchical-clustering": lambda ax: plot.dendrogram(
        fastml.cluster.AgglomerativeClustering(3).fit(load_iris().data), max_leaves=30, ax=ax
    ),
    "graph-clustering": clusters(
        fastml.cluster.SpectralClustering(2, random_state=0),
        make_circles(800, noise=0.05, factor=0.5, random_state=0)[0],
    ),
    "moments": lambda ax: plot.explained_variance(
        fastml.decomposition.PCA(30).fit(DIGITS[0]), ax=ax
    ),
    "linear-models": regions(fastml.linear_model.LogisticRegression(), BLOBS),
    "svm": regions(fastml.svm.SVC(C=3), MOONS),
    "trees-and-ensembles": regions(fastml.ensemble.RandomForestClassifier(random_state=0), MOONS),
    "model-selection": validation,
    "neural-networks": training,
    "decision-processes": maze,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, draw in PICTURES.items():
        figure = Figure((5.6, 3.6), layout="constrained")
        draw(figure.subplots())
        figure.savefig(Path(sys.argv[1], f"{name}.png"), dpi=100, metadata={"Software": None})
