"""Policies as users give them, checked against the actions that each state allows."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastml._core.gate import Array, Data, Floats, Indices, as_floats
from fastml.kernels import bellman, runtime

from ._readers import look_up
from ._solution import Solution
from ._tables import Pairs, as_indices, number_labels


class Policy(NamedTuple):
    table: Array  # Action numbers of shape (S,) or (T, S), or probabilities of shape (S, A).
    pairs: Indices | None = None  # The pair for each time and state, or -1 in terminal states.
    chances: Floats | None = None  # Otherwise, the probability of each pair.

    def for_kernels(self, first_pairs: Indices) -> bellman.Policy:
        pairs = np.empty((0, 0), np.int64) if self.pairs is None else np.atleast_2d(self.pairs)
        sums = (
            np.empty(0) if self.chances is None else bellman.running_sums(first_pairs, self.chances)
        )
        return bellman.Policy(*map(runtime.readonly, (first_pairs, pairs, sums)))


def read_policy(policy: Data, pairs: Pairs, *, may_vary: bool = False) -> Policy:
    """From actions, probabilities, a mapping of labels or a `Solution`."""
    shape = len(pairs.state_labels), len(pairs.action_labels)
    if isinstance(policy, Solution) and policy.values.ndim == 2:
        if not may_vary:
            raise ValueError("This policy varies with time, but one that does not is needed here.")
        if policy.policy.shape[1] != shape[0]:
            raise ValueError(f"policy is for {policy.policy.shape[1]} states, not {shape[0]}.")
        return _from_actions(as_indices(policy.policy, "policy"), pairs)
    if isinstance(policy, Solution):
        policy = policy.policy
    if isinstance(policy, Mapping):
        policy = _from_labels(policy, pairs)
    table = as_floats(policy, "policy", dtype=np.float64)
    if table.shape == shape:
        return _from_chances(table, pairs)
    if table.shape != shape[:1]:
        raise ValueError(
            f"policy must hold an action for each state, shape {shape[:1]}, or their "
            f"probabilities, shape {shape}; got shape {table.shape}."
        )
    return _from_actions(as_indices(np.where(pairs.is_live(), table, 0), "policy"), pairs)


def _from_labels(policy: Mapping[Hashable, Any], pairs: Pairs) -> Array:
    states, actions = number_labels(pairs.state_labels), number_labels(pairs.action_labels)
    is_stochastic = any(isinstance(choice, Mapping) for choice in policy.values())
    table = np.zeros((len(states), len(actions)) if is_stochastic else len(states))
    is_missing = pairs.is_live()
    for label, choice in policy.items():
        if not is_missing[state := look_up(states, label, "policy")]:
            continue
        is_missing[state] = False
        if not is_stochastic:
            table[state] = look_up(actions, choice, "policy")
            continue
        for action, chance in choice.items() if isinstance(choice, Mapping) else [(choice, 1)]:
            table[state, look_up(actions, action, "policy")] = chance
    if is_missing.any():
        raise ValueError(
            f"policy has no action for state {pairs.state_labels[int(is_missing.argmax())]!r}."
        )
    return table


def _from_actions(actions: Indices, pairs: Pairs) -> Policy:
    n_actions, is_live = len(pairs.action_labels), pairs.is_live()
    keys = np.append(pairs.owners() * n_actions + pairs.actions, np.iinfo(np.int64).max)
    wanted = np.arange(len(is_live)) * n_actions + actions.clip(0, n_actions)
    found = np.searchsorted(keys, wanted)
    if (bad := is_live & ((keys[found] != wanted) | (actions < 0) | (actions >= n_actions))).any():
        at = np.unravel_index(bad.argmax(), bad.shape)
        raise _not_allowed(pairs, int(at[-1]), int(actions[at]))
    return Policy(actions, pairs=np.where(is_live, found, -1))


def _from_chances(table: Floats, pairs: Pairs) -> Policy:
    is_live = pairs.is_live()
    table = np.where(is_live[:, None], table, 0)
    with np.errstate(invalid="ignore", over="ignore"):
        sums = table.sum(axis=1)
    is_sound = (np.abs(sums - 1) <= bellman.SUM_TOLERANCE) & (table >= 0).all(axis=1)
    if (bad := is_live & ~is_sound).any():
        raise ValueError(
            f"The policy's probabilities for state {pairs.state_labels[int(bad.argmax())]!r} "
            f"must be non-negative and sum to 1; got {table[bad.argmax()]}."
        )
    owners, is_barred = pairs.owners(), table > 0
    is_barred[owners, pairs.actions] = False
    if is_barred.any():
        raise _not_allowed(pairs, *divmod(int(is_barred.argmax()), table.shape[1]))
    return Policy(table, chances=table[owners, pairs.actions] / sums[owners])


def _not_allowed(pairs: Pairs, state: int, action: int) -> ValueError:
    label = pairs.action_labels[action] if 0 <= action < len(pairs.action_labels) else action
    return ValueError(
        f"policy takes action {label!r} in state {pairs.state_labels[state]!r}, where it is not "
        "allowed."
    )
