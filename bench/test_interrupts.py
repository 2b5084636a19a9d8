"""Holds every public call to its promise that Ctrl-C lands within half a second."""

import functools
import signal
import time
from contextlib import suppress

import numpy as np
import pytest

from bench.contest import OURS
from tests.catalogue import CALLABLES, build, read, table

PROMISE = 0.5
SECONDS_EACH = 0.6
SHAPE = 300_000, 24
# The distances between more rows would not fit in memory.
SQUARE = {"metrics.pairwise_distances": 8000, "metrics.pdist": 8000}


@functools.cache
def rows():
    return table(*SHAPE) % 7 / 7


def longest_wait(job):
    """Run `job` for a while, and time the longest stretch in which it would not take a signal."""
    moments = [time.perf_counter()]

    def tick(*_):
        moments.append(time.perf_counter())
        if moments[-1] - moments[0] > SECONDS_EACH:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, tick)
    with suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        try:
            job()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return np.diff([*moments, time.perf_counter()]).max()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CALLABLES, ids=[f"interrupts: {name}" for name in CALLABLES])
def test_interrupts(record, name):
    def job(X, **settings):
        read(build(CALLABLES[name], X, **settings), X)

    X = rows()[: SQUARE.get(name)]
    job(X[:5000], max_iter=3)  # Compiling is a figure of its own.
    record("interrupts", name, OURS, seconds := longest_wait(lambda: job(X)))
    assert seconds < PROMISE
