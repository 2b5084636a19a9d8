"""Markov decision processes. Every contender gets the model as state-action pairs."""

import functools
import itertools

import numpy as np
import pytest
from scipy import sparse, stats

from bench.contest import OURS, Family

TOL = 1e-6
NO_CAP = 10**8
# It takes nested lists, and is already several times slower than QuantEcon at this size.
MDPSOLVER_PAIRS = 200_000


def from_table(transitions, rewards, gamma):
    states, actions = np.indices(rewards.shape).reshape(2, -1)
    return {"pairs": (states, actions, transitions, rewards.ravel()), "gamma": gamma}


def from_successors(successors, chances, n_states):
    """A CSR matrix with one row for each row of `successors`."""
    starts = np.arange(0, successors.size + 1, successors.shape[1], dtype=np.int32)
    entries = chances.ravel(), successors.ravel().astype(np.int32), starts
    matrix = sparse.csr_array(entries, (len(successors), n_states))
    matrix.sum_duplicates()
    return matrix


def random(n_states, n_actions, n_successors, gamma):
    """Each pair leads to a few states anywhere, so the chain mixes fast."""
    rng = np.random.default_rng(0)
    successors = rng.integers(n_states, size=(n_states * n_actions, n_successors))
    chances = rng.dirichlet(np.ones(n_successors), len(successors))
    rewards = rng.random((n_states, n_actions))
    return from_table(from_successors(successors, chances, n_states), rewards, gamma)


def dense(n_states, n_actions, gamma, dtype="f8"):
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 200, (n_states * n_actions, n_states))
    # Whole numbers over a power of two, so that rows sum to one in float32 too.
    weights[np.arange(len(weights)), rng.integers(n_states, size=len(weights))] += (
        total := 2 ** int(np.log2(weights.sum(axis=1).max()) + 1)
    ) - weights.sum(axis=1)
    return from_table((weights / total).astype(dtype), rng.random((n_states, n_actions)), gamma)


def grid(side, gamma, slip=0.2, goal=True):
    """Moves slip sideways. Steps cost until an absorbing goal or, without one, earn at random."""
    rng, n_states = np.random.default_rng(0), side * side
    rows, columns = np.divmod(np.arange(n_states), side)
    moves = np.column_stack(
        [
            (rows + down).clip(0, side - 1) * side + (columns + right).clip(0, side - 1)
            for down, right in [(-1, 0), (0, 1), (1, 0), (0, -1)]
        ]
    )
    successors = moves[:, (np.arange(4)[:, None] + [0, 1, 3]) % 4]
    rewards = np.repeat(rng.random((n_states, 1)), 4, axis=1)
    if goal:
        rewards, target = -1 - rewards / 2, side // 3 * side + side // 4
        successors[target], rewards[target] = target, 0
    chances = np.tile([1 - slip, slip / 2, slip / 2], (4 * n_states, 1))
    matrix = from_successors(successors.reshape(-1, 3), chances, n_states)
    matrix.eliminate_zeros()
    return from_table(matrix, rewards, gamma)


def inventory(capacity, mean_demand, gamma):
    """Order any amount that fits, at a fixed and a unit cost. Unmet Poisson demand is lost."""
    levels = np.arange(capacity + 1)
    demand = stats.poisson.pmf(np.arange(3 * mean_demand), mean_demand)
    demand /= demand.sum()
    left = np.maximum(levels[:, None] - np.arange(len(demand)), 0)
    by_level = from_successors(left, np.tile(demand, (len(levels), 1)), len(levels))
    stock, level = np.triu_indices(len(levels))
    order, sales = level - stock, levels - by_level @ levels
    rewards = 2.5 * sales[level] - order - 20 * (order > 0) - 0.02 * level
    return {"pairs": (stock, order, by_level[level], rewards), "gamma": gamma}


def growth(n_states, gamma):
    """Deterministic optimal growth: the action is the next period's capital."""
    capital = np.linspace(1e-6, 2, n_states)
    consumption = capital[:, None] ** 0.65 - capital
    states, actions = np.nonzero(consumption > 0)
    matrix = from_successors(actions[:, None], np.ones(len(actions)), n_states)
    return {
        "pairs": (states, actions, matrix, np.log(consumption[states, actions])),
        "gamma": gamma,
    }


def build_ours(threads, pairs, gamma):
    from fastml.mdp import MDP

    return lambda: MDP.from_pairs(*pairs, gamma=gamma)


def build_quantecon(threads, pairs, gamma):
    from quantecon.markov import DiscreteDP

    states, actions, transitions, rewards = pairs
    DiscreteDP([0.0], sparse.csr_array([[1.0]]), 0.5, [0], [0]).solve("mpi")  # Compiles.
    return lambda: DiscreteDP(rewards, transitions, gamma, states, actions)


def ours(solver, threads, pairs, gamma):
    import fastml

    model = build_ours(threads, pairs, gamma)()
    return lambda: getattr(fastml.mdp, solver)(model, tol=TOL).values


def quantecon(method, threads, pairs, gamma):
    model = build_quantecon(threads, pairs, gamma)()
    # Its values are within half of epsilon.
    return lambda: model.solve(method, epsilon=2 * TOL, max_iter=NO_CAP).v


def mdpsolver(threads, pairs, gamma):
    import mdpsolver

    if len(pairs[0]) > MDPSOLVER_PAIRS:
        return None
    states, _, transitions, rewards = pairs
    matrix = sparse.csr_array(transitions)

    def split(items, starts):
        return [items[start:stop] for start, stop in itertools.pairwise(starts.tolist())]

    first_pairs = np.searchsorted(states, np.arange(matrix.shape[1] + 1))
    model = mdpsolver.model()
    model.mdp(
        discount=gamma,
        rewards=split(rewards.tolist(), first_pairs),
        tranMatProbs=split(split(matrix.data.tolist(), matrix.indptr), first_pairs),
        tranMatColumns=split(split(matrix.indices.tolist(), matrix.indptr), first_pairs),
    )

    # Unless it is given a start, it goes on from its last solution.
    start = {"initPolicy": [0] * matrix.shape[1], "initValueVector": [0.0] * matrix.shape[1]}

    def solve():
        model.solve(tolerance=TOL, parallel=threads > 1, **start)
        return model.getValueVector()

    return solve


def certified_error(values, pairs, gamma):
    """The error that one backup in NumPy proves of `values`, as a multiple of TOL, if above 1."""
    states, _, transitions, rewards = pairs
    values = np.asarray(values)
    level = values.mean()
    worth = rewards + gamma * (transitions @ (values - level))
    best = np.maximum.reduceat(worth, np.searchsorted(states, np.arange(len(values))))
    return max(1, np.abs(best - (values - level) - (1 - gamma) * level).max() / (1 - gamma) / TOL)


def error_once_solved(model, pairs, gamma):
    from fastml import mdp

    is_ours = isinstance(model, mdp.MDP)
    values = (
        mdp.solve(model, tol=TOL).values
        if is_ours
        else model.solve("mpi", epsilon=2 * TOL, max_iter=NO_CAP).v
    )
    return certified_error(values, pairs, gamma)


def environment(task, n_episodes):
    gymnasium = pytest.importorskip("gymnasium")
    name = max(name for name in gymnasium.registry if name.startswith(f"{task}-v"))
    return {"env": gymnasium.make(name), "n_episodes": n_episodes}


def learn_compiled(threads, env, n_episodes):
    from fastml.mdp import MDP, QLearning

    model, limit = MDP.from_gymnasium(env, gamma=0.99), env.spec.max_episode_steps
    settings = {"learning_rate": 0.3, "epsilon": 0.1, "max_steps": limit, "random_state": 0}
    return lambda: QLearning(n_episodes=n_episodes, **settings).fit(model).returns_


def learn_in_python(threads, env, n_episodes):
    def learn():
        rng, returns = np.random.default_rng(0), np.zeros(n_episodes)
        q_values = np.zeros((env.observation_space.n, env.action_space.n))
        for episode in range(n_episodes):
            state, is_over = env.reset(seed=None if episode else 0)[0], False
            while not is_over:
                row = q_values[state]
                explores = rng.random() < 0.1 or not row.any()
                action = int(rng.integers(len(row)) if explores else row.argmax())
                state, reward, terminated, truncated, _ = env.step(action)
                later = 0 if terminated else q_values[state].max()
                row[action] += 0.3 * (reward + 0.99 * later - row[action])
                returns[episode] += reward
                is_over = terminated or truncated
        return returns

    return learn


def late_shortfall(returns, env, n_episodes):
    """Minus the mean return of the last third, as a fraction of the largest single reward."""
    table = env.unwrapped.P.values()
    largest = max(o[2] for choices in table for outcomes in choices.values() for o in outcomes)
    return -returns[-n_episodes // 3 :].mean() / largest


FAMILIES = [
    Family(
        key="mdp_solve",
        title="Solving decision processes",
        target=3,
        method="`solve` to an error of 1e-6, on a model already built, against modified policy "
        "iteration with no cap. Quality is the error that one backup in NumPy proves.",
        contenders={
            OURS: functools.partial(ours, "solve"),
            "quantecon": functools.partial(quantecon, "modified_policy_iteration"),
            "mdpsolver": mdpsolver,
        },
        cases={
            "random, 100 states x 5 actions, gamma 0.9": lambda: random(100, 5, 5, 0.9),
            "random, 1,009 x 10, gamma 0.9999": lambda: random(1009, 10, 10, 0.9999),
            "random, 20,011 x 7, gamma 0.99": lambda: random(20_011, 7, 6, 0.99),
            "random, two successors, 20,011 x 3, gamma 0.999": lambda: random(20_011, 3, 2, 0.999),
            "random, 1,000,000 x 4, gamma 0.99": lambda: random(10**6, 4, 4, 0.99),
            "grid with a goal, 11 x 11, gamma 0.99": lambda: grid(11, 0.99),
            "grid with a goal, 101 x 101, gamma 0.9": lambda: grid(101, 0.9),
            "grid with a goal, 301 x 301, gamma 0.9999": lambda: grid(301, 0.9999),
            "grid without a goal, 61 x 61, gamma 0.999": lambda: grid(61, 0.999, goal=False),
            "inventory, 151 levels, gamma 0.98": lambda: inventory(150, 10, 0.98),
            "inventory, 401 levels, gamma 0.999": lambda: inventory(400, 20, 0.999),
            "growth, 500 levels, gamma 0.95": lambda: growth(500, 0.95),
            "dense, 101 x 5, gamma 0.9, float32": lambda: dense(101, 5, 0.9, "f4"),
            "dense, 701 x 9, gamma 0.999": lambda: dense(701, 9, 0.999),
        },
        loss=certified_error,
        slack=1,
        first_calls={
            "mdp.solve": "from fastml.mdp import MDP, solve\n"
            "moves = np.eye(20)[np.arange(40).reshape(20, 2) * 7 % 20]\n"
            "solve(MDP(moves, np.arange(20), gamma=0.99))"
        },
    ),
    Family(
        key="mdp_value_iteration",
        title="Value iteration",
        target=3,
        method="`value_iteration` to an error of 1e-6, on a model already built. "
        "Quality is the error that one backup in NumPy proves.",
        contenders={
            OURS: functools.partial(ours, "value_iteration"),
            "quantecon": functools.partial(quantecon, "value_iteration"),
        },
        cases={
            "random, 100 states x 5 actions, gamma 0.9": lambda: random(100, 5, 5, 0.9),
            "random, 20,011 x 7, gamma 0.95": lambda: random(20_011, 7, 6, 0.95),
            "grid with a goal, 11 x 11, gamma 0.99": lambda: grid(11, 0.99),
            "grid with a goal, 101 x 101, gamma 0.999": lambda: grid(101, 0.999),
            "grid with a goal, 301 x 301, gamma 0.99": lambda: grid(301, 0.99),
            "inventory, 151 levels, gamma 0.98": lambda: inventory(150, 10, 0.98),
            "growth, 500 levels, gamma 0.95": lambda: growth(500, 0.95),
            "dense, 301 x 9, gamma 0.95": lambda: dense(301, 9, 0.95),
        },
        loss=certified_error,
        slack=1,
        first_calls={
            "value_iteration": "from fastml.mdp import MDP, value_iteration\n"
            "value_iteration(MDP(np.full((4, 2, 4), 0.25), np.eye(4, 2), gamma=0.9))"
        },
    ),
    Family(
        key="mdp_build",
        title="Building decision processes",
        target=1,
        method="`MDP.from_pairs`, which copies and checks every transition, against `DiscreteDP`, "
        "which keeps the caller's matrix without reading it. Quality is the error of each "
        "library's solution to its own model.",
        contenders={OURS: build_ours, "quantecon": build_quantecon},
        cases={
            "random, 100 states x 5 actions": lambda: random(100, 5, 5, 0.9),
            "grid, 301 x 301": lambda: grid(301, 0.99),
            "growth, 500 levels": lambda: growth(500, 0.95),
            "dense, 301 x 9": lambda: dense(301, 9, 0.95),
        },
        loss=error_once_solved,
        slack=0,
    ),
    Family(
        key="mdp_learning",
        title="Q-learning",
        target=100,
        method="`QLearning` on the environment's `MDP`, against the usual NumPy loop over its "
        "`step`, with the same settings. Quality is the mean return of the last third of episodes.",
        contenders={OURS: learn_compiled, "python loop": learn_in_python},
        cases={
            "Taxi, 1,500 episodes": lambda: environment("Taxi", 1500),
            "FrozenLake, 3,000 episodes": lambda: environment("FrozenLake", 3000),
        },
        loss=late_shortfall,
        slack=0.1,
        first_calls={
            "QLearning": "from fastml.mdp import MDP, QLearning\n"
            "QLearning(n_episodes=9).fit(MDP(np.full((4, 2, 4), 0.25), np.eye(4, 2), gamma=0.9))"
        },
    ),
]
