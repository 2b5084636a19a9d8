"""Models pickled by a release open in every later one, and give the answers that they gave then.

`python -m tests.contracts.test_released_pickles` stores those that the present format lacks. A
stored file never changes.
"""

import pickle
from functools import partial
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from fastml import mdp, model_selection, neighbors
from fastml._core.persistence import FORMAT
from tests.catalogue import CLASSES, ESTIMATORS, X, answers, build, fitted, read

FOLDER = Path(__file__).parents[1] / "pickles"


def shop():
    def step(state, action):
        yield from [(0.5, "worn", 3), (0.5, None, 1)] if action == "run" else [(1, "good", -1)]

    return mdp.MDP.from_function(["good", "worn"], ["run", "mend"], step, gamma=0.9)


def name_of(cls):
    return ("Distributed" if cls.__module__ == "fastml.distributed" else "") + cls.__name__


# How to make each kind of model, and what to ask of it.
KINDS = {name_of(cls): (partial(fitted, cls), answers) for cls in ESTIMATORS} | {
    "KDTree": (lambda: neighbors.KDTree(X, w=[1, 2, 3]), lambda tree, data: tree.query(data, 2)),
    "MDP": (shop, lambda model, _: mdp.solve(model, tol=1e-10).values),
    "Solution": (lambda: mdp.solve(shop()), lambda solution, _: solution.q_values),
    "Episodes": (partial(build, mdp.simulate, X[:9], max_steps=5), lambda episodes, _: episodes[3]),
    "QLearning": (
        lambda: mdp.QLearning(n_episodes=9, random_state=0).fit(shop()),
        lambda learner, _: learner.q_values_,
    ),
    "Sarsa": (partial(build, mdp.Sarsa, X[:9]), lambda learner, _: learner.q_values_),
    "TemporalDifference": (
        partial(build, mdp.TemporalDifference, X[:9]),
        lambda learner, _: learner.values_,
    ),
    "Selection": (
        partial(build, model_selection.select_model, X),
        lambda selection, data: selection.best_estimator.predict(data) + selection.best_value,
    ),
}
KINDS |= {
    cls.__name__: (partial(build, cls, X), lambda change, data: read(change, data)["__call__"][0])
    for cls in CLASSES.values()
    if "__call__" in vars(cls)
}


def path_for(name):
    return FOLDER / f"format_{FORMAT}" / f"{name}.pickle"


def test_every_kind_is_stored():
    assert [name for name in map(name_of, CLASSES.values()) if not path_for(name).exists()] == []


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.pickle")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_stored_model_answers_as_it_did(path):
    model, data, expected = pickle.loads(path.read_bytes())
    assert_allclose(KINDS[path.stem][1](model, data), expected, rtol=1e-9, atol=1e-12)


if __name__ == "__main__":
    for name, (make, ask) in KINDS.items():
        if not path_for(name).exists():
            model, data = make(), X[:9] + 0.1
            path_for(name).parent.mkdir(parents=True, exist_ok=True)
            path_for(name).write_bytes(pickle.dumps((model, data, ask(model, data))))
