"""The rows of one problem's kernel matrix, of which the latest are kept where that pays."""

from functools import partial

import numpy as np

from ..runtime import Floats, Indices, aligned_empty, jit, map_blocks
from .grams import PADDING, Gram, Stored, Subtracted, gather_block, padded, send_stored

# In nanoseconds. A value that costs less is quicker to compute again than to store and read.
WORTH_KEEPING = 1.2
BATCH = 384


@jit
def _reserve(points: Indices, slots: Indices, owners: Indices, cursor: int, new: Indices) -> int:
    """Give slots, oldest first, to the `points` without one. List and count those points."""
    count = 0
    for point in points:
        if slots[point] >= 0:
            owners[slots[point]] = -2  # In use, so not to be given away.
    for point in points:
        if slots[point] < 0:
            while owners[cursor] == -2:
                cursor = (cursor + 1) % len(owners)
            if owners[cursor] >= 0:
                slots[owners[cursor]] = -1
            slots[point], owners[cursor], new[count] = cursor, -2, point
            count += 1
    for point in points:
        owners[slots[point]] = point
    return count


class Rows:
    """The kernel matrix of `gram`'s `points`, which are numbered here by their position."""

    def __init__(self, gram: Gram, points: Indices, cache_bytes: float) -> None:
        self.gram, self.points, self.cache_bytes = gram, points, cache_bytes
        self._packed, length = gram.pack(points), padded(len(points))
        capacity = min(len(points), int(cache_bytes / (length * gram.dtype.itemsize)))
        if gram.nanoseconds < WORTH_KEEPING or capacity < min(BATCH, len(points)):
            capacity = 0
        self.keeps_all = capacity == len(points)
        self._kept = aligned_empty((capacity, length), gram.dtype)
        self._owners, self._cursor = np.full(capacity, -1), 0
        self._slots = np.full(len(points) if capacity else 0, -1)

    def subset(self, chosen: Indices) -> Rows:
        """It takes over the cache's memory, so this one starts afresh."""
        self._kept = aligned_empty(self._kept.shape, self.gram.dtype)
        self._owners[:] = self._slots[:] = -1
        return Rows(self.gram, self.points[chosen], self.cache_bytes)

    def fill_square(self, chosen: Indices, square: Floats) -> None:
        """Write the matrix of the `chosen` points into the corner of `square`."""
        points = self.points[chosen]
        if len(self._kept):
            slots = self._slots[chosen]
            known, missing = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
            gather_block(self._kept, slots[known], chosen, Stored(square, known))
        else:
            missing = np.arange(len(chosen))
        if len(missing):
            self.gram.send(points[missing], self.gram.pack(points), Stored(square, missing))

    def subtract(self, chosen: Indices, steps: Floats, gradient: Floats) -> None:
        """Take each chosen row, times its step, from `gradient`."""
        for first in range(0, len(chosen), BATCH):
            batch = chosen[first : first + BATCH]
            sink = Subtracted(steps[first : first + BATCH], gradient)
            if len(self._kept):
                task = partial(send_stored, self._kept, self._keep(batch), sink, 0)
                map_blocks(task, len(self.points), len(batch) / 4, multiple=PADDING)
            else:
                self.gram.send(self.points[batch], self._packed, sink)

    def _keep(self, chosen: Indices) -> Indices:
        """The slots that hold these rows, computed if need be."""
        new = np.empty_like(chosen)
        if len(new := new[: _reserve(chosen, self._slots, self._owners, self._cursor, new)]):
            slots = self._slots[new]
            self._cursor = (slots[-1] + 1) % len(self._owners)
            self.gram.send(self.points[new], self._packed, Stored(self._kept, slots))
        return self._slots[chosen]
