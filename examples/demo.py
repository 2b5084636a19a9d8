"""fastml beside the usual tools, on data that ships with scikit-learn. Run it with `make demo`."""

import time
import timeit
import warnings

import numpy as np
from numba.core import event
from scipy import spatial
from sklearn import cluster, metrics, neural_network
from sklearn.datasets import load_digits, load_sample_image
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

import fastml


class CompileNotice(event.Listener):
    """Says when a kernel has to be compiled, which happens once on each machine."""

    has_spoken = False

    def on_start(self, _):
        if not self.has_spoken:
            print("  compiling, this once...", end="", flush=True)
        self.has_spoken = True

    def on_end(self, _):
        pass


def best_time(job):
    """The job's result, and its seconds: the best of three, or of one if it is slow."""
    start = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - start
    return result, min([seconds, *timeit.repeat(job, number=1, repeat=2 * (seconds < 1))])


def race(title, describe, contenders):
    print(f"\n{title}")
    start = time.perf_counter()
    with event.install_listener("numba:compile", CompileNotice()) as notice:
        contenders["fastml"]()
    if notice.has_spoken:
        print(f" {time.perf_counter() - start:.1f} s")
    times = {}
    for name, job in contenders.items():
        time.sleep(0.2)  # Let the last contender's threads fall asleep.
        result, times[name] = best_time(job)
        lead = (
            ""
            if name == "fastml"
            else f"  (fastml is {times[name] / times['fastml']:.1f}x as fast)"
        )
        print(f"  {name:13}{1e3 * times[name]:8.1f} ms   {describe(result)}{lead}")


def quantise_colours(pixels):
    race(
        f"Reduce the {len(pixels):,} pixels of a photograph to 64 colours",
        lambda model: f"colour error {np.sqrt(model.inertia_ / len(pixels)):.2f} of 255",
        {
            "fastml": lambda: fastml.cluster.KMeans(64, random_state=0).fit(pixels),
            "scikit-learn": lambda: cluster.KMeans(64, random_state=0).fit(pixels),
        },
    )


def match_colours(pixels):
    flower = load_sample_image("flower.jpg").reshape(-1, 3).astype(np.float64)
    race(
        "For each pixel of a second photograph, find the 5 nearest colours in the first",
        lambda found: f"mean distance {found[0].mean():.4f}",
        {
            "fastml": lambda: fastml.neighbors.KDTree(pixels).query(flower, 5),
            "SciPy": lambda: spatial.KDTree(pixels, balanced_tree=False).query(
                flower, 5, workers=-1
            ),
        },
    )


def compare_digits(images):
    race(
        f"Measure the distance between every two of {len(images):,} handwritten digits",
        lambda distances: f"mean distance {distances.mean():.4f}",
        {
            "fastml": lambda: fastml.metrics.pairwise_distances(images),
            "scikit-learn": lambda: metrics.pairwise_distances(images),
            "SciPy": lambda: spatial.distance.cdist(images, images),
        },
    )


def read_digits(images, digits):
    X, X_test, y, y_test = train_test_split(images / 16, digits, random_state=0)
    race(
        "Train a network of 100 units to read those digits",
        lambda model: f"test accuracy {model.score(X_test, y_test):.1%}",
        {
            "fastml": lambda: fastml.neural_network.MLPClassifier(random_state=0).fit(X, y),
            "scikit-learn": lambda: neural_network.MLPClassifier(random_state=0).fit(X, y),
        },
    )


def cross_gridworld(side=100):
    moves = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}

    def step(cell, action):
        """One step in five goes astray. Each costs 1, until the far corner."""
        for move, (down, right) in moves.items():
            target = min(max(cell[0] + down, 0), side - 1), min(max(cell[1] + right, 0), side - 1)
            yield (
                0.8 * (move == action) + 0.05,
                None if target == (side - 1, side - 1) else target,
                -1,
            )

    world = fastml.mdp.MDP.from_function(
        list(np.ndindex(side, side)), list(moves), step, gamma=0.99
    )
    race(
        f"Find the best way across a slippery {side} x {side} gridworld",
        lambda best: (
            f"the start is worth {best.values[0]:.4f}, proved to within {best.error_bound:.0e}"
        ),
        {"fastml": lambda: fastml.mdp.value_iteration(world)},
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    photograph = load_sample_image("china.jpg").reshape(-1, 3).astype(np.float64)
    images, digits = load_digits(return_X_y=True)
    quantise_colours(photograph)
    match_colours(photograph)
    compare_digits(images)
    read_digits(images, digits)
    cross_gridworld()
