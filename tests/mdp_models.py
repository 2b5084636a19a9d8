"""Small decision processes, and slow, obvious solvers for them."""

import numpy as np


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
