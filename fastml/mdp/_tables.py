"""What an `MDP` stores, and the checks that every way of building one goes through."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._core.gate import (
    Array,
    Data,
    Floats,
    Indices,
    as_array,
    as_floats,
    as_vector,
    is_sparse,
)
from fastml._core.memory import require_memory
from fastml.kernels import bellman, primitives

MAX_STATES = 2**31 - 2
# Leaves room for any horizon and discount, and for the squares that linear solvers take.
MAX_REWARD, MAX_VALUE = 1e100, 1e120


class Pairs(NamedTuple):
    """The allowed state-action pairs, sorted by state and then by action."""

    first: Indices  # State s owns the pairs from first[s] to first[s + 1].
    actions: Indices
    state_labels: Sequence[Hashable]
    action_labels: Sequence[Hashable]

    def is_live(self) -> Array:
        return np.diff(self.first)[: len(self.state_labels)] > 0

    def owners(self) -> Indices:
        return bellman.owners_from(self.first)

    def as_table(self, by_pair: Floats) -> Floats:
        """An (S, A) table: -inf for actions that are not allowed, and 0 in terminal states."""
        shape = len(self.state_labels), len(self.action_labels)
        require_memory(8 * shape[0] * shape[1], f"A table of {shape[0]:,} x {shape[1]:,} values")
        table = np.full(shape, -np.inf)
        table[~self.is_live()] = 0
        table[self.owners(), self.actions] = by_pair
        return table

    def describe(self, pair: int) -> str:
        state = int(np.searchsorted(self.first, pair, side="right")) - 1
        action = self.action_labels[int(self.actions[pair])]
        return f"state {self.state_labels[state]!r}, action {action!r}"

    def describe_entry(self, starts: Indices, entry: int) -> str:
        return self.describe(int(np.searchsorted(starts, entry, side="right")) - 1)


def number_labels(labels: Sequence[Hashable]) -> dict[Hashable, int]:
    return {label: number for number, label in enumerate(labels)}


def as_indices(data: Data, name: str) -> Indices:
    """Whole numbers in any shape, as int64."""
    array = as_array(data, name)
    if array.dtype.kind not in "iub":
        array = as_floats(array, name, dtype=np.float64)
        if (bad := ~(np.abs(array) < 2**62) | (array != np.trunc(array))).any():
            raise ValueError(f"{name} must hold whole numbers; got {array[bad].flat[0]}.")
    return np.asarray(array, np.int64, order="C")


def as_terminal(terminal: Data, n_states: int) -> Array:
    if terminal is None:
        return np.zeros(n_states, bool)
    flags = as_array(terminal, "terminal")
    if flags.shape != (n_states,) or not (flags.dtype == bool or np.isin(flags, (0, 1)).all()):
        raise ValueError(
            f"terminal must hold True or False for each of the {n_states} states, not state "
            f"numbers; got {flags.dtype} of shape {flags.shape}."
        )
    return flags.astype(bool)


def as_start(start: Data, n_states: int) -> Floats:
    chances = as_vector(start, "start", n_states, dtype=np.float64)
    if chances.min() < 0:
        raise ValueError(f"start has a negative probability for state {chances.argmin()}.")
    if abs((total := chances.sum()) - 1) > bellman.SUM_TOLERANCE:
        raise ValueError(f"start must sum to 1; it sums to {total:.8g}.")
    return chances / float(total)


def copy_rows(matrix: Any, picks: Indices | None) -> bellman.Audit:
    """Our own copy of some or all rows of a matrix from `as_floats` or `as_csr`."""
    if not is_sparse(matrix):
        return bellman.admit_dense(matrix, picks)
    entries = as_floats(matrix.data, "transitions", dtype=np.float64)
    successors = np.ascontiguousarray(
        matrix.indices, "i4" if matrix.indices.dtype == "i4" else "i8"
    )
    return bellman.admit_sparse(matrix.indptr, successors, entries, matrix.shape[1], picks)


def check_actions(pairs: Pairs, terminal: Array) -> None:
    if (idle := ~(pairs.is_live() | terminal)).any():
        state = pairs.state_labels[int(idle.argmax())]
        raise ValueError(
            f"State {state!r} has no allowed action. Give it one, or make it terminal."
        )


def check_rewards(pairs: Pairs, rewards: Floats, rows: bellman.Rows | None = None) -> None:
    """`rewards` has one entry for each pair or, given `rows`, for each of their entries."""
    if not primitives.largest_magnitude(as_floats(rewards, "rewards")) <= MAX_REWARD:
        at = int(np.argmin(np.abs(rewards) <= MAX_REWARD))
        where = pairs.describe(at) if rows is None else pairs.describe_entry(rows.starts, at)
        value = "NaN" if np.isnan(rewards[at]) else rewards[at]
        raise ValueError(
            f"The reward for {where} is {value}. Rewards must be numbers within {MAX_REWARD} of "
            "zero, or -inf for an action that is not allowed."
        )


def check_rows(pairs: Pairs, audit: bellman.Audit) -> None:
    """Name the first row that is no distribution."""
    if audit.bad_row < 0:
        return
    rows, n_states = audit.rows, len(pairs.state_labels)
    entries = slice(*rows.starts[audit.bad_row : audit.bad_row + 2])
    successors, chances = rows.successors[entries], rows.probabilities[entries]
    if (outside := (successors < 0) | (successors >= n_states)).any():
        fault = f"lead to state index {successors[outside][0]}, outside 0 to {n_states - 1}"
    elif not np.isfinite(chances).all():
        fault = "include NaN or infinity"
    elif (chances < 0).any():
        fault = f"include a negative one, {chances.min():.8g}"
    else:
        fault = f"sum to {sum(chances.tolist()):.8g}, not to 1"
    raise ValueError(f"The transition probabilities for {pairs.describe(audit.bad_row)} {fault}.")


def mean_rewards(rows: bellman.Rows, rewards: Floats) -> Floats:
    """The expected reward of each row. A fair bet comes out as zero, not as rounding."""
    terms, starts = rows.probabilities * rewards, rows.starts[:-1]
    means = np.add.reduceat(terms, starts)
    means[np.abs(means) <= 4 * bellman.ROUNDOFF * np.add.reduceat(np.abs(terms), starts)] = 0
    return means
