import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastml.mdp import MDP, backward_induction, evaluate_policy, simulate, solve
from tests.mdp_models import optimal_values, random_arrays

P, R = random_arrays(0, 17, 3, 14, barred=0.3)
FLAT, EXACT = P.reshape(-1, 17), optimal_values(P, R, 0.9)
BY_ACTION = P.transpose(1, 0, 2)


def scrambled():
    """Each entry in two halves, out of order, with zeros written out and int64 indices."""
    order = np.random.default_rng(0).permutation(34)
    entries, columns = np.tile(FLAT / 2, 2)[:, order], np.tile(order % 17, len(FLAT))
    return sparse.csr_array((entries.ravel(), columns, 34 * np.arange(52)), FLAT.shape)


def shuffled_pairs(convert):
    rows = np.random.default_rng(0).permutation(51)
    states, actions = pd.Series(rows // 3), (rows % 3).astype(float)
    return MDP.from_pairs(states, actions, convert(FLAT[rows]), R.ravel()[rows], gamma=0.9)


def step(state, action):
    return [(P[state, action, to], to, R[state, action]) for to in range(17)]


BUILDERS = {
    "lists": lambda: MDP(P.tolist(), R.tolist(), gamma=0.9),
    "odd layout": lambda: MDP(np.asfortranarray(P, ">f8"), pd.DataFrame(R), gamma=0.9),
    "junk where barred": lambda: MDP(np.where(np.isinf(R)[..., None], np.nan, P), R, gamma=0.9),
    "scrambled": lambda: MDP(scrambled(), R, gamma=0.9),
    **{
        layout: lambda layout=layout: MDP(sparse.csr_matrix(FLAT).asformat(layout), R, gamma=0.9)
        for layout in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
    "by transition": lambda: MDP(
        P, R[..., None] + np.arange(17) - (P @ np.arange(17))[..., None], gamma=0.9
    ),
    "toolbox": lambda: MDP.from_toolbox(BY_ACTION, R, gamma=0.9),
    "toolbox by transition": lambda: MDP.from_toolbox(
        BY_ACTION, np.repeat(R.T[..., None], 17, 2), gamma=0.9
    ),
    "toolbox sparse": lambda: MDP.from_toolbox(
        list(map(sparse.csr_matrix, BY_ACTION)),
        [sparse.csr_array(np.where(P[:, a] > 0, R[:, [a]], 0)) for a in range(3)],
        gamma=0.9,
    ),
    "dense pairs": lambda: shuffled_pairs(np.asarray),
    "sparse pairs": lambda: shuffled_pairs(sparse.csr_array),
    "function": lambda: MDP.from_function(range(17), range(3), step, gamma=0.9),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_every_layout_gives_the_same_model(name):
    found = solve(BUILDERS[name](), tol=1e-10)
    np.testing.assert_allclose(found.q_values, R + 0.9 * P @ EXACT, atol=1e-9)


def test_the_model_and_the_callers_arrays_are_independent():
    matrix, rewards = scrambled(), R.copy()
    mdp = MDP(matrix, rewards, gamma=0.9)
    assert np.array_equal(matrix.indices, scrambled().indices)
    assert np.array_equal(matrix.data, scrambled().data)
    matrix.indices[:], matrix.data[:], rewards[:] = 10**9, 0, 0
    np.testing.assert_allclose(solve(mdp).values, EXACT, atol=1e-6)


def changed(array, index, value):
    array = np.array(array, float)
    array[index] = value
    return array


EVEN, NOTHING = np.full((4, 2, 4), 0.25), np.zeros((4, 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": changed(EVEN, (2, 1), [1.5, -0.5, 0, 0])}, "state 2, action 1 .*negative"),
        ({"transitions": changed(EVEN, (2, 1, 0), 0.2)}, "state 2, action 1 sum to 0.95"),
        ({"transitions": changed(EVEN, (3, 1), 0)}, "state 3, action 1 sum to 0"),
        ({"transitions": changed(EVEN, (2, 1, 0), np.nan)}, "state 2, action 1 .*NaN"),
        ({"transitions": changed(EVEN, (2, 1, 0), np.inf)}, "state 2, action 1 .*infinity"),
        ({"transitions": EVEN.transpose(1, 0, 2)}, "from_toolbox"),
        ({"transitions": EVEN.reshape(8, 4)}, r"\(S, A, S\)"),
        ({"transitions": sparse.eye_array(7, 4)}, r"\(S \* A, S\)"),
        ({"rewards": changed(NOTHING, (1, 0), np.nan)}, "state 1, action 0 is NaN"),
        ({"rewards": changed(NOTHING, (1, 1), np.inf)}, "state 1, action 1 is inf"),
        ({"rewards": changed(EVEN, (3, 0, 2), np.nan)}, "state 3, action 0 is NaN"),
        ({"rewards": changed(NOTHING, 2, -np.inf)}, "State 2 has no allowed action"),
        ({"rewards": NOTHING.T}, "rewards must have shape"),
        ({"gamma": 1.01}, "gamma"),
        ({"gamma": -0.1}, "gamma"),
        ({"gamma": np.nan}, "gamma"),
        ({"terminal": [3]}, "not state numbers"),
        ({"start": [1, 1, 0, 0]}, "sum to 1"),
        ({"start": [2, -1, 0, 0]}, "negative probability for state 1"),
    ],
)
def test_bad_arrays(change, message):
    with pytest.raises(ValueError, match=message):
        MDP(**{"transitions": EVEN, "rewards": NOTHING, "gamma": 0.9} | change)


@pytest.mark.parametrize("index", [-1, 4, 2**32])
def test_bad_successor(index):
    matrix = sparse.csr_array(EVEN.reshape(8, 4))
    matrix.indices = matrix.indices.astype(np.int64)
    matrix.indices[13] = index
    for rewards in (NOTHING, EVEN):
        with pytest.raises(ValueError, match="state 1, action 1 lead to state index"):
            MDP(matrix, rewards, gamma=0.9)


@pytest.mark.parametrize(
    ("layout", "part", "value"),
    [
        ("csr", "indptr", 99),
        ("csr", "indptr", -5),
        ("csc", "indices", 99),
        ("csc", "indptr", 99),
        ("coo", "row", 99),
    ],
)
def test_damaged_sparse_matrix(layout, part, value):
    matrix = sparse.csr_array(EVEN.reshape(8, 4)).asformat(layout)
    getattr(matrix, part)[2] = value
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        MDP(matrix, NOTHING, gamma=0.9)


@pytest.mark.parametrize(
    ("states", "actions", "message"),
    [
        ([0, 2], [0, 0], "state 2, action 0"),
        ([0, 1], [0, -1], "state 1, action -1"),
        ([1, 1], [4, 4], "state 1, action 4 is listed twice"),
        ([0, 0], [0, 1], "State 1 has no allowed action"),
        ([0], [0, 0], "one entry for each"),
    ],
)
def test_bad_pairs(states, actions, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_pairs(states, actions, np.eye(2), [0, 0], gamma=0.9)


@pytest.mark.parametrize(
    "outcome",
    [
        (1, "b", 0),
        (1, "a"),
        (0.5, "a", 0),
        (1, "a", np.nan),
        (1, "a", "5"),
        (-1, None, 0),
        (1, [], 0),
    ],
)
def test_bad_step(outcome):
    with pytest.raises(ValueError, match="state 'a', action 'go'"):
        MDP.from_function(["a"], ["go"], lambda state, action: [outcome], gamma=0.9)


def test_labels_carry_through():
    def step(state, action):
        yield (1, None, 3 * state[1]) if action == "sell" else (1, ("age", state[1] + 1), -1)

    states = [("age", age) for age in range(3)]
    actions = lambda state: ["sell"] if state[1] == 2 else ["wait", "sell"]  # noqa: E731
    mdp = MDP.from_function(states, actions, step, gamma=1, start={("age", 0): 1})
    found = solve(mdp)
    assert (mdp.n_states, mdp.actions) == (3, ("wait", "sell"))
    assert found.values_by_state == pytest.approx(dict(zip(states, [4, 5, 6], strict=True)))
    assert found.policy_by_state == dict(zip(states, ["wait", "wait", "sell"], strict=True))
    assert simulate(mdp, found.policy_by_state)[0][1] == (("age", 1), "wait", -1, ("age", 2))
    assert backward_induction(mdp, 2).policy_by_state["age", 1] == ["wait", "sell"]
    toss = found.policy_by_state | {("age", 1): {"wait": 0.5, "sell": 0.5}}
    assert evaluate_policy(mdp, toss).values[0] == pytest.approx(3)
