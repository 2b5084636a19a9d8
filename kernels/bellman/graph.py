"""Questions that depend only on which transitions are possible."""

import numpy as np

from ..runtime import Array, Indices, jit
from .backup import best_pairs
from .model import Model
from .rows import Rows, expectations, take_rows


def _arrivals(rows: Rows, n_states: int) -> tuple[Indices, Indices]:
    """For each state, the rows that may lead to it, in CSR form."""
    columns = (
        rows._replace(probabilities=np.ones_like(rows.successors, bool)).as_matrix(n_states).tocsc()
    )
    return columns.indptr, columns.indices


@jit
def _search_backwards(
    starts: Indices,
    arrivals: Indices,
    owners: Indices,
    queue: Indices,
    length: int,
    distances: Indices,
    leads_closer: Array,
) -> None:
    for head in range(len(queue)):
        if head == length:
            break
        state = queue[head]
        for at in range(starts[state], starts[state + 1]):
            owner = owners[arrivals[at]]
            if distances[owner] == len(distances):
                distances[owner], queue[length] = distances[state] + 1, owner
                length += 1
            leads_closer[arrivals[at]] |= distances[owner] > distances[state]


def route(model: Model, pairs: Indices, is_target: Array) -> Indices:
    """A policy within `pairs`, which ascend, that may reach a target wherever that is possible.

    It is -1 elsewhere, and at the targets. Of the pairs that may lead closer to one, it takes the
    one that leads closest on average.
    """
    n_states = model.n_states
    rows = model.rows if len(pairs) == len(model.rewards) else take_rows(model.rows, pairs)
    queue, leads_closer = np.argsort(~is_target, kind="stable"), np.zeros(len(pairs), bool)
    distances, owners = np.where(is_target, 0, n_states), model.owners(pairs)
    starts, arrivals = _arrivals(rows, n_states)
    _search_backwards(
        starts, arrivals, owners, queue, int(is_target.sum()), distances, leads_closer
    )
    merits = np.full(len(model.rewards), -np.inf)
    merits[pairs[leads_closer]] = -expectations(rows, distances.astype(float))[leads_closer]
    return best_pairs(model.first_pairs, merits)[1]


def never_reaches(model: Model, policy: Indices, is_target: Array) -> Array:
    """The states from which `policy` cannot reach a target."""
    is_trapped: Array = (route(model, policy[policy >= 0], is_target) < 0) & ~is_target
    return is_trapped


def stays_put(model: Model, pairs: Indices) -> Array:
    """Whether each pair leads to its own state for certain."""
    starts, successors, _ = model.rows
    is_certain = starts[pairs + 1] - starts[pairs] == 1
    stays: Array = is_certain & (successors[starts[pairs]] == model.owners(pairs))
    return stays


@jit
def _drop_dead_ends(
    starts: Indices,
    arrivals: Indices,
    owners: Indices,
    is_kept: Array,
    n_kept: Indices,
    stack: Indices,
) -> None:
    """Drop each row that may lead to a state with no rows left, until there are none such."""
    height = 0
    for state in range(len(n_kept)):
        stack[height] = state
        height += n_kept[state] == 0
    while height > 0:
        height -= 1
        state = stack[height]
        for at in range(starts[state], starts[state + 1]):
            row = arrivals[at]
            if is_kept[row]:
                is_kept[row] = False
                n_kept[owners[row]] -= 1
                stack[height] = owners[row]
                height += n_kept[owners[row]] == 0


def end_components(model: Model, pairs: Indices) -> tuple[Indices, Indices]:
    """The largest sets of states that `pairs` can keep moving among for ever.

    Returns the pairs that stay within a set, in order, and for each state the first state of its
    set, or itself. A pair that may leave its strongly connected component is dropped, which may
    split others, and so on.
    """
    from scipy.sparse import csgraph, csr_array

    n_states, is_loop = model.n_states, stays_put(model, pairs)
    loops, pairs = pairs[is_loop], pairs[~is_loop]
    components = np.arange(n_states)
    while len(pairs):
        rows, owners = take_rows(model.rows, pairs), model.owners(pairs)
        sources = np.repeat(owners, np.diff(rows.starts))
        graph = csr_array((rows.probabilities, (sources, rows.successors)), (n_states, n_states))
        labels = csgraph.connected_components(graph, connection="strong")[1]
        is_inside = labels[sources] == labels[rows.successors]
        if (is_kept := np.logical_and.reduceat(is_inside, rows.starts[:-1])).all():
            components = np.unique(labels, return_index=True)[1][labels]
            break
        n_kept, stack = np.bincount(owners[is_kept], minlength=n_states), np.empty(n_states, int)
        starts, arrivals = _arrivals(rows, n_states)
        _drop_dead_ends(starts, arrivals, owners, is_kept, n_kept, stack)
        pairs = pairs[is_kept]
    return np.sort(np.concatenate([loops, pairs])), components
