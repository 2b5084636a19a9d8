"""Each layout that users hold a model in, read into sorted pairs and their rows."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastml._core.gate import Array, Data, Floats, Indices, as_floats, is_sparse
from fastml._core.sparse import as_csr
from fastml.kernels import bellman, primitives

from ._tables import (
    MAX_REWARD,
    MAX_STATES,
    Pairs,
    as_indices,
    as_terminal,
    check_actions,
    check_rewards,
    check_rows,
    copy_rows,
)

type Step = Callable[[Any, Any], Iterable[tuple[float, Any, float]]]
type Actions = Iterable[Hashable] | Callable[[Any], Iterable[Hashable]]

NUMBERS = Real, Decimal, np.bool_


class Draft(NamedTuple):
    """A sound model, whose rows may yet hold zeros, and successors in any order."""

    pairs: Pairs
    audit: bellman.Audit
    rewards: Floats  # For each pair or, if there are `ends`, for each entry of the rows.
    ends: Array | None = None

    def checked(self, terminal: Array) -> Draft:
        pairs, audit, rewards, ends = self
        check_actions(pairs, terminal)
        check_rows(pairs, audit)
        check_rewards(pairs, rewards, None if ends is None else audit.rows)
        return self


def read_arrays(transitions: Data, rewards: Data, terminal: Data) -> Draft:
    matrix, n_states, n_actions = _as_pair_matrix(transitions, "transitions")
    terminal = as_terminal(terminal, n_states)
    if not is_sparse(rewards):
        rewards = as_floats(rewards, "rewards", dtype=np.float64)
    shapes = [(n_states,), (n_states, n_actions), (n_states, n_actions, n_states)]
    if rewards.shape not in ([matrix.shape] if is_sparse(rewards) else shapes):
        raise ValueError(
            f"For {n_states} states and {n_actions} actions, rewards must have shape {shapes[0]}, "
            f"{shapes[1]} or {shapes[2]}, or be sparse of shape {matrix.shape}; "
            f"got shape {rewards.shape}."
        )
    if is_sparse(rewards) or rewards.ndim == 3:
        return _read_transition_rewards(matrix, rewards, terminal)
    rewards = np.broadcast_to(rewards.reshape(n_states, -1), (n_states, n_actions))
    pairs, picks = _allowed_pairs(rewards != -np.inf, terminal)
    rewards = rewards.flatten() if picks is None else rewards.ravel()[picks]
    return Draft(pairs, copy_rows(matrix, picks), rewards).checked(terminal)


def _as_pair_matrix(data: Data, name: str) -> tuple[Any, int, int]:
    """A matrix with row s * A + a, and S and A."""
    if is_sparse(data):
        matrix = as_csr(data, name)
        n_rows, n_states = matrix.shape
        if 0 < n_states <= min(n_rows, MAX_STATES) and n_rows % n_states == 0:
            return matrix, n_states, n_rows // n_states
    elif isinstance(data, list | tuple) and any(map(is_sparse, data)):
        raise TypeError(f"{name} is a list of sparse matrices, which MDP.from_toolbox takes.")
    else:
        matrix = as_floats(data, name)
        if matrix.ndim == 3 and matrix.size and matrix.shape[0] == matrix.shape[2]:
            return matrix.reshape(-1, len(matrix)), len(matrix), matrix.shape[1]
    raise ValueError(
        f"{name} must be dense of shape (S, A, S) or sparse of shape (S * A, S); got shape "
        f"{matrix.shape}. MDP.from_toolbox takes (A, S, S), and MDP.from_pairs a row for each pair."
    )


def _allowed_pairs(allowed: Array, terminal: Array) -> tuple[Pairs, Indices | None]:
    """The pairs in an (S, A) mask, and their flat positions unless they are all."""
    n_states, n_actions = allowed.shape
    if allowed.all() and not terminal.any():
        picks, first = None, np.arange(0, allowed.size + 1, n_actions)
        actions = np.tile(np.arange(n_actions, dtype=np.int32), n_states)
    else:
        allowed = allowed & ~terminal[:, None]
        picks, first = np.flatnonzero(allowed), bellman.starts_from(allowed.sum(axis=1))
        actions = (picks % n_actions).astype(np.int32)
    return Pairs(first, actions, range(n_states), range(n_actions)), picks


def _read_transition_rewards(matrix: Any, rewards: Any, terminal: Array) -> Draft:
    """An action is not allowed if all its rewards are -inf, or any that it can really earn."""
    n_states = matrix.shape[1]
    if is_sparse(rewards):
        rewards = as_csr(rewards, "rewards").astype(np.float64)
        rewards.check_format(full_check=True)
    else:
        rewards = rewards.reshape(matrix.shape)

    def read(allowed: Array) -> tuple[Draft, Indices]:
        pairs, picks = _allowed_pairs(allowed.reshape(n_states, -1), terminal)
        audit = copy_rows(matrix, numbers := np.arange(len(allowed)) if picks is None else picks)
        rows = audit.rows
        sources = np.repeat(numbers, np.diff(rows.starts))
        earned = np.zeros(len(sources))
        if len(sources):  # A bad successor is reported later, with its state and action.
            earned[:] = np.ravel(rewards[sources, rows.successors.clip(0, n_states - 1)])
        earned[rows.probabilities == 0] = 0
        return Draft(pairs, audit, earned, np.zeros(len(earned), bool)), sources

    allowed = np.ravel((rewards == -np.inf).sum(axis=1)) < n_states
    draft, sources = read(allowed)
    if (barred := draft.rewards == -np.inf).any():
        allowed[sources[barred]] = False
        draft, _ = read(allowed)
    return draft.checked(terminal)


def interleave(matrices: Data, name: str) -> Any:
    """One (S, S) matrix for each action, as dense (S, A, S) or sparse (S * A, S)."""
    if not holds_sparse(matrices):
        is_boxed = isinstance(matrices, np.ndarray) and matrices.dtype == object
        stack = as_floats(list(matrices) if is_boxed else matrices, name)
        if stack.ndim != 3 or stack.shape[1] != stack.shape[2]:
            raise ValueError(f"{name} must have shape (A, S, S); got shape {stack.shape}.")
        return stack.transpose(1, 0, 2)
    from scipy import sparse

    blocks = [
        as_csr(block if is_sparse(block) else sparse.coo_array(as_floats(block, name)), name)
        for block in matrices
    ]
    n_states, shapes = blocks[0].shape[0], {block.shape for block in blocks}
    if shapes != {(n_states, n_states)}:
        raise ValueError(f"{name} must hold square matrices of one size; got {sorted(shapes)}.")
    order = np.arange(len(blocks) * n_states).reshape(len(blocks), n_states).T.ravel()
    return sparse.vstack(blocks, format="csr")[order]


def holds_sparse(data: Data) -> bool:
    is_boxed = isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 1
    return (is_boxed or isinstance(data, list | tuple)) and any(map(is_sparse, data))


def read_pairs(
    states: Data, actions: Data, transitions: Data, rewards: Data, terminal: Data
) -> Draft:
    read = as_csr if is_sparse(transitions) else as_floats
    matrix = read(transitions, "transitions")
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.shape[1] > MAX_STATES:
        raise ValueError(f"transitions must have shape (n_pairs, S); got shape {matrix.shape}.")
    n_pairs, n_states = matrix.shape
    states, actions = as_indices(states, "states"), as_indices(actions, "actions")
    rewards = as_floats(rewards, "rewards", dtype=np.float64)
    for name, array in (("states", states), ("actions", actions), ("rewards", rewards)):
        if array.shape != (n_pairs,):
            raise ValueError(
                f"{name} must have one entry for each of the {n_pairs} rows of transitions; "
                f"got shape {array.shape}."
            )
    if terminal is None:
        copies = bellman.copy_pairs(states, actions, rewards, n_states, MAX_REWARD)
        if copies is not None and copies[3] < MAX_STATES:
            pairs = Pairs(copies[0], copies[1], range(n_states), range(copies[3] + 1))
            check_rows(pairs, audit := copy_rows(matrix, None))
            return Draft(pairs, audit, copies[2])
    return _read_any_pairs(states, actions, matrix, rewards, as_terminal(terminal, n_states))


def _read_any_pairs(
    states: Indices, actions: Indices, matrix: Any, rewards: Floats, terminal: Array
) -> Draft:
    n_states, n_actions = len(terminal), int(actions.max()) + 1
    if min(states.min(), actions.min()) < 0 or states.max() >= n_states or n_actions > MAX_STATES:
        at = np.argmax(
            (states < 0) | (states >= n_states) | (actions < 0) | (actions >= MAX_STATES)
        )
        raise ValueError(
            f"Pair {at} has state {states[at]}, action {actions[at]}, but states run from 0 to "
            f"{n_states - 1} and actions from 0 to {MAX_STATES - 1}."
        )
    picks = _sort_pairs(states, actions, n_actions)
    picks = picks[((rewards != -np.inf) & ~terminal[states])[picks]]
    first = bellman.starts_from(np.bincount(states[picks], minlength=n_states))
    pairs = Pairs(first, actions[picks].astype(np.int32), range(n_states), range(n_actions))
    return Draft(pairs, copy_rows(matrix, picks), rewards[picks]).checked(terminal)


def _sort_pairs(states: Indices, actions: Indices, n_actions: int) -> Indices:
    keys = states * n_actions + actions
    if (keys[1:] > keys[:-1]).all():
        return np.arange(len(keys))
    order = primitives.sorting_order(keys)
    if (repeated := np.diff(keys[order]) == 0).any():
        at = order[repeated.argmax()]
        raise ValueError(f"The pair of state {states[at]}, action {actions[at]} is listed twice.")
    return order


def read_function(
    states: Iterable[Hashable], actions: Actions, step: Step, terminal: Iterable[Hashable] | None
) -> Draft:
    numbers = _number(states, "states")
    if not numbers or None in numbers:
        raise ValueError("states must not be empty, nor hold None, which marks an episode's end.")
    is_terminal = np.zeros(len(numbers), bool)
    for state in () if terminal is None else terminal:
        is_terminal[look_up(numbers, state, "terminal")] = True
    action_numbers = {} if callable(actions) else _number(actions, "actions")

    def outcomes(state: Hashable, action: Hashable) -> Iterable[tuple[Any, ...]]:
        for outcome in step(state, action) or ():
            try:
                chance, successor, reward = outcome
                number = numbers[state if successor is None else successor]
            except TypeError, ValueError, KeyError:
                raise ValueError(
                    f"For state {state!r}, action {action!r}, step gave {outcome!r}. It must yield "
                    "(probability, next state, reward), the next state being in states or None."
                ) from None
            yield chance, number, reward, successor is None

    table = _OutcomeTable()
    for state, number in numbers.items():
        if not is_terminal[number]:
            offered = _number(actions(state), "actions") if callable(actions) else action_numbers
            codes = {action_numbers.setdefault(a, len(action_numbers)): a for a in offered}
            for code in sorted(codes):
                table.add(number, code, outcomes(state, codes[code]))
    return table.draft(tuple(numbers), tuple(action_numbers), is_terminal)


def _number(labels: Iterable[Hashable], name: str) -> dict[Hashable, int]:
    numbers: dict[Hashable, int] = {}
    for label in labels.tolist() if isinstance(labels, np.ndarray) else labels:
        if label in numbers:
            raise ValueError(f"{name} lists {label!r} twice.")
        numbers[label] = len(numbers)
    return numbers


def look_up(numbers: Mapping[Hashable, int], label: Hashable, name: str) -> int:
    if label not in numbers:
        raise ValueError(f"{name} names {label!r}, which is not in the model.")
    return numbers[label]


def discrete_spaces(env: Any) -> tuple[range, range]:
    """The observations and the actions of a Gymnasium environment."""
    ranges = []
    for name in ("observation_space", "action_space"):
        space = getattr(env, name, None)
        if not hasattr(space, "n") or getattr(space, "shape", None):
            raise TypeError(
                f"A Gymnasium environment with a Discrete {name} is needed; "
                f"got {type(env).__name__} with {space!r}."
            )
        first = int(getattr(space, "start", 0))
        ranges.append(range(first, first + int(space.n)))  # type: ignore[union-attr]
    return ranges[0], ranges[1]


def read_gymnasium(env: Any) -> Draft:
    states, actions = discrete_spaces(env)
    if not hasattr(env, "P"):
        raise TypeError(
            f"{type(env).__name__} does not publish its transitions as P. "
            "QLearning and Sarsa can learn from it without them."
        )
    table = _OutcomeTable()
    for state in states:
        for action in actions:
            try:
                listed = [(p, to - states[0], r, end) for p, to, r, end in env.P[state][action]]
            except LookupError, TypeError, ValueError:
                raise ValueError(
                    f"For state {state}, action {action}, P must list (probability, next state, "
                    "reward, terminated)."
                ) from None
            table.add(state - states[0], action - actions[0], listed)
    return table.draft(states, actions, np.zeros(len(states), bool))


class _OutcomeTable:
    """Collects (probability, successor, reward, ends) for pairs that arrive in order."""

    def __init__(self) -> None:
        self._pairs: list[tuple[int, int, int]] = []
        self._numbers: list[Any] = []

    def add(self, state: int, action: int, outcomes: Iterable[tuple[Any, ...]]) -> None:
        numbers = [number for outcome in outcomes for number in outcome]
        if numbers and -math.inf not in numbers[2::4]:
            self._pairs.append((state, action, len(numbers) // 4))
            self._numbers += numbers

    def draft(
        self, states: Sequence[Hashable], actions: Sequence[Hashable], terminal: Array
    ) -> Draft:
        owners, codes, lengths = np.array(self._pairs, np.int64).reshape(-1, 3).T
        first = bellman.starts_from(np.bincount(owners, minlength=len(states)))
        pairs = Pairs(first, codes.astype(np.int32), states, actions)
        starts = bellman.starts_from(lengths)
        if odd := {k for k in set(map(type, self._numbers)) if not issubclass(k, NUMBERS)}:
            at = next(at for at, number in enumerate(self._numbers) if type(number) in odd)
            where = pairs.describe_entry(starts, at // 4)
            raise ValueError(f"An outcome of {where} has {self._numbers[at]!r} for a number.")
        chances, successors, rewards, ends = np.array(self._numbers, float).reshape(-1, 4).T.copy()
        successors = np.where(successors % 1 == 0, successors.clip(-1, MAX_STATES), -1)
        audit = bellman.admit_sparse(*bellman.Rows.of(starts, successors, chances), len(states))
        return Draft(pairs, audit, rewards, ends != 0).checked(terminal)
