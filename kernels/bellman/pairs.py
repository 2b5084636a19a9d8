"""Reading a list of state-action pairs that is already in order."""

import numpy as np

from ..primitives import first_bits
from ..runtime import Floats, Indices, jit, map_blocks, readonly
from ..simd import (
    bitmask,
    compress,
    count_bits,
    fetch,
    iota,
    lane_max,
    lanes,
    load,
    maximum,
    splat,
    store,
)


@jit(compact=True)
def _copy_pairs(
    start: int,
    stop: int,
    states: Indices,
    actions: Indices,
    rewards: Floats,
    largest_reward: float,
    first_pairs: Indices,
    own_actions: Indices,
    own_rewards: Floats,
) -> int:
    """Return the greatest action, or -1 on meeting anything that `copy_pairs` does not take."""
    greatest, next_state = splat(actions, 0), fetch(states, start) + 1
    for at in range(start, stop, lanes(states)):
        count, n_later = stop - at, min(stop, len(states) - 1) - at
        these, earned = load(actions, at, count), load(rewards, at, count)
        rise = load(states, at + 1, n_later) - load(states, at, n_later)
        has_later = first_bits(min(n_later, lanes(states)))
        is_last = bitmask(rise == 1) & has_later
        is_followed = is_last | bitmask((rise == 0) & (load(actions, at + 1, n_later) > these))
        is_unsound = bitmask(~((these >= 0) & (abs(earned) <= largest_reward)))
        n_begun = count_bits(is_last)
        if (
            ~is_followed & has_later
            or is_unsound
            or not 0 < next_state < len(first_pairs) - n_begun
        ):
            return -1
        if is_last:
            store(first_pairs, next_state, compress(iota(states) + (at + 1), is_last), n_begun)
        store(own_actions, at, these, count)
        store(own_rewards, at, earned, count)
        greatest, next_state = maximum(these, greatest), next_state + n_begun
    return int(lane_max(greatest))


def copy_pairs(
    states: Indices, actions: Indices, rewards: Floats, n_states: int, largest_reward: float
) -> tuple[Indices, Indices, Floats, int] | None:
    """Where each state's pairs begin, copies of the actions and rewards, and the greatest action.

    None unless the pairs strictly ascend, no state lacks one, and all numbers are within range.
    """
    if states[0] != 0 or states[-1] != n_states - 1:
        return None
    n_pairs, inputs = len(states), (readonly(states), readonly(actions), rewards, largest_reward)
    outputs = np.empty(n_states + 1, np.int64), np.empty(n_pairs, np.int32), np.empty(n_pairs)
    outputs[0][0], outputs[0][-1] = 0, n_pairs
    greatest = map_blocks(
        lambda start, stop: _copy_pairs(start, stop, *inputs, *outputs), n_pairs, 0.7
    )
    return None if min(greatest) < 0 else (*outputs, max(greatest))
