"""A policy's rows side by side, so that evaluating it streams through memory."""

import numpy as np

from ..runtime import Indices, readonly
from .rows import Rows, copy_rows, fill_starts, map_rows

# Packing gains nothing if rows are this long on average, or have this few entries in all.
LONG_ON_AVERAGE, FEW_ENTRIES = 32, 60_000
# The room, as a fraction of the rows, for those that replace others.
SPARE = 1 / 16


class PackedRows:
    """Row `picks[i]` of `rows` is the source's row `wanted[i]`. A pick is -1 where that is."""

    def __init__(self, source: Rows, wanted: Indices) -> None:
        self._source = self.rows = source
        self._wanted = self.picks = wanted.copy()
        n_entries = len(source.successors)
        if n_entries < FEW_ENTRIES or n_entries > LONG_ON_AVERAGE * len(source.starts):
            return
        self._starts = np.zeros(int(len(wanted) * (1 + SPARE)) + 1, np.int64)
        capacity = int(fill_starts(source.starts, readonly(wanted), self._starts) * (1 + SPARE))
        self._entries = np.empty(capacity, np.int32), np.empty(capacity)
        self.rows, self._n_rows = Rows.of(self._starts, *self._entries), 0
        self.picks = self._append(wanted)

    def patch(self, wanted: Indices) -> bool:
        """Follow a change in a few rows. If there are too many, do nothing and return False."""
        changed = np.flatnonzero(wanted != self._wanted)
        fresh = wanted[changed]
        if self.rows is self._source:
            if len(changed) > SPARE * len(wanted):
                return False
        else:
            starts = self._starts[self._n_rows :]
            if len(fresh) >= len(starts):
                return False
            if fill_starts(self._source.starts, readonly(fresh), starts) > len(self._entries[0]):
                return False
            self.picks[changed] = self._append(fresh)
        self._wanted[changed] = fresh
        return True

    def _append(self, wanted: Indices) -> Indices:
        first, self._n_rows = self._n_rows, self._n_rows + len(wanted)
        starts = self._starts[first : self._n_rows + 1]
        map_rows(copy_rows, starts, self._source, readonly(wanted), starts, *self._entries)
        return np.where(wanted < 0, -1, np.arange(first, self._n_rows))
