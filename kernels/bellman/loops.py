"""Free loops: sets of states that an undiscounted process can roam for ever at no reward.

They give the Bellman equation many solutions, and greedy policies that never end. But all states
of a loop have one value, that of its best exit or zero, so each loop can act as a single state.
"""

import numpy as np

from ..runtime import Array, Floats, Indices, readonly
from .graph import end_components, never_reaches, route, stays_put
from .model import Model
from .rows import Rows, expectations, starts_from, take_rows


class FreeLoops:
    """Rewrites a model without free loops, and brings policies back.

    In `reduced`, the first state of each loop, its hub, owns all the loop's exits and a pair that
    stops in a new terminal state. The loop's other states have one pair, which leads to the hub.
    """

    def __init__(self, model: Model) -> None:
        self._model = self.reduced = model
        self._inner, hubs = end_components(model, np.flatnonzero(model.rewards == 0))
        if len(self._inner) == 0:
            return
        members, (starts, successors, chances) = np.unique(model.owners(self._inner)), model.rows
        jumps = np.where(hubs[members] == members, model.n_states, hubs[members])
        rows = Rows.of(
            np.append(starts, starts[-1] + 1 + np.arange(len(members))),
            np.append(successors, jumps.astype(np.int32)),
            np.append(chances, np.ones(len(members))),
        )
        owners = np.append(hubs[model.owners()], members)
        kept = np.delete(np.arange(len(owners)), self._inner)
        self._origins = kept[np.argsort(owners[kept], kind="stable")]
        first_pairs = starts_from(np.bincount(owners[kept], minlength=model.n_states + 1))
        rewards = np.append(model.rewards, np.zeros(len(members)))[self._origins]
        self.reduced = model._replace(
            first_pairs=readonly(first_pairs),
            rows=take_rows(rows, self._origins),
            rewards=readonly(rewards),
            can_end=True,
        )

    def restore(self, reduced_policy: Indices, values: Floats, tie: float) -> Indices:
        """A policy of the original model that walks to each chosen exit, and ends where it can."""
        if len(self._inner) == 0:
            return reduced_policy
        model, policy = self._model, np.full(self._model.n_states, -1)
        chosen = self._origins[reduced_policy[reduced_policy >= 0]]
        chosen = chosen[chosen < len(model.rewards)]
        policy[model.owners(self._inner)] = self._inner  # In a loop with no exit, any will do.
        policy[model.owners(chosen)] = chosen
        is_exit = np.bincount(model.owners(chosen), minlength=model.n_states) > 0
        walk = route(model, self._inner, is_exit)
        policy = np.where(walk >= 0, walk, policy)

        worth = model.rewards + expectations(model.rows, values)
        optimal = np.flatnonzero(worth >= values[model.owners()] - tie)
        for is_end in (~model.is_live(), self._is_absorbing()):
            way_out = route(model, optimal, ~never_reaches(model, policy, is_end))
            policy = np.where(way_out >= 0, way_out, policy)
        return policy

    def _is_absorbing(self) -> Array:
        """Terminal states, and those that stand for one by staying put whatever is done."""
        model = self._model
        loops = model.owners(self._inner[stays_put(model, self._inner)])
        n_loops = np.bincount(loops, minlength=model.n_states)
        is_absorbing: Array = n_loops == np.diff(model.first_pairs)
        return is_absorbing
