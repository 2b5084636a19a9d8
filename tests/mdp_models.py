"""Small decision processes, and slow, obvious solvers for them."""

import numpy as np
from scipy.optimize import linprog


def random_arrays(seed, n_states, n_actions, n_successors, barred=0.0):
    """Dense (S, A, S) transitions and (S, A) rewards. Action 0 is always allowed."""
    rng = np.random.default_rng(seed)
    shape = n_states, n_actions, n_states
    lengths = rng.integers((n_successors + 1) // 2, n_successors + 1, shape[:2])
    if n_successors == n_states:
        lengths[:, 0] = n_states
    P = (rng.random(shape).argsort(axis=2) < lengths[..., None]) * (0.05 + rng.random(shape))
    R = rng.normal(size=shape[:2])
    R[:, 1:][rng.random((n_states, n_actions - 1)) < barred] = -np.inf
    return P / P.sum(axis=2, keepdims=True), R


def policy_values(P, R, gamma, policy, terminal=False):
    """One linear solve. `policy` holds actions or probabilities."""
    weights = np.eye(P.shape[1])[policy] if np.ndim(policy) == 1 else np.array(policy)
    weights[terminal] = 0
    chain, rewards = np.einsum("sa,sat->st", weights, P), weights * np.where(weights > 0, R, 0)
    return np.linalg.solve(np.eye(len(P)) - gamma * chain, rewards.sum(axis=1))


def optimal_values(P, R, gamma, terminal=False):
    """Howard's policy iteration on dense arrays, from action 0."""
    policy, states = np.zeros(len(P), int), np.arange(len(P))
    while True:
        values = policy_values(P, R, gamma, policy, terminal)
        q = R + gamma * P @ values
        is_better = q.max(axis=1) > q[states, policy] + 1e-14 * np.abs(values).max()
        if not is_better.any():
            return values
        policy = np.where(is_better, q.argmax(axis=1), policy)


def grid_arrays(side, slip=0.0):
    """Up, right, down and left on a square with walls. A move slips sideways by chance `slip`."""
    P = np.zeros((side * side, 4, side * side))
    moves = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    for row, column, action in np.ndindex(side, side, 4):
        for turn, chance in [(0, 1 - slip), (1, slip / 2), (3, slip / 2)]:
            to = np.clip(np.add((row, column), moves[(action + turn) % 4]), 0, side - 1)
            P[row * side + column, action, to[0] * side + to[1]] += chance
    return P


def linear_program_values(P, R, gamma, terminal):
    """The least v with v >= r + gamma P v."""
    states, actions = np.nonzero(np.isfinite(R) & ~terminal[:, None])
    system = gamma * P[states, actions] - np.eye(len(P))[states]
    bounds = [(0, 0) if is_terminal else (None, None) for is_terminal in terminal]
    return linprog(np.ones(len(P)), system, -R[states, actions], bounds=bounds).x
