"""The thread pool: order, errors, nesting, many callers, forks and interrupts."""

import multiprocessing
import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastml
from fastml.kernels.runtime import (
    default_thread_count,
    map_blocks,
    map_jobs,
    map_tasks,
    thread_count,
)


def meet_on_two_threads():
    """Passes only if two tasks run at the same time."""
    barrier = threading.Barrier(2, timeout=20)
    with fastml.threads(2):
        assert sorted(map_tasks(lambda _: barrier.wait(), 2)) == [0, 1]


def test_tasks_run_side_by_side():
    meet_on_two_threads()


@pytest.mark.parametrize("n_items", [0, 1, 1000, 12_345])
def test_block_edges_ignore_the_thread_count(n_items):
    results = []
    for n_threads in 1, 2, 7:
        with fastml.threads(n_threads):
            results.append(map_blocks(range, n_items, 1000, multiple=6))
    assert results[0] == results[1] == results[2]
    assert [item for block in results[0] for item in block] == list(range(n_items))
    assert all(block.start % 6 == 0 for block in results[0])


def test_small_and_nested_jobs_stay_on_their_thread():
    def threads_used(nanoseconds):
        return set(
            map_blocks(lambda *_: time.sleep(1e-4) or threading.get_ident(), 20, nanoseconds)
        )

    with fastml.threads(2):
        assert threads_used(1) == {threading.get_ident()}
        assert all(map_tasks(lambda _: threads_used(1e6) == {threading.get_ident()}, 4))


def test_a_helpers_error_reaches_the_caller():
    caller, barrier = threading.get_ident(), threading.Barrier(2, timeout=20)

    def task(_):
        barrier.wait()
        if threading.get_ident() != caller:
            raise KeyError("from the helper")

    with fastml.threads(2), pytest.raises(KeyError, match="from the helper"):
        map_tasks(task, 2)
    meet_on_two_threads()


def test_an_interrupt_drops_the_remaining_tasks():
    caller, started = threading.get_ident(), []

    def task(index):
        started.append(index)
        if threading.get_ident() == caller:
            raise KeyboardInterrupt
        time.sleep(0.002)

    with fastml.threads(2), pytest.raises(KeyboardInterrupt):
        map_tasks(task, 5000)
    assert len(started) < 5000
    meet_on_two_threads()


def test_jobs_that_would_leave_threads_idle_share_them():
    with fastml.threads(4):
        assert map_jobs(lambda _: thread_count(), 6) == [1, 1, 1, 1, 2, 2]
        assert map_jobs(lambda _: thread_count(), 1) == [4]


@pytest.mark.parametrize("caller_fails", [True, False])
def test_a_failed_job_ends_the_others(caller_fails):
    caller, barrier = threading.get_ident(), threading.Barrier(2, timeout=20)
    has_ended = threading.Event()

    def job(_):
        barrier.wait()
        if (threading.get_ident() == caller) == caller_fails:
            raise KeyboardInterrupt
        try:
            for _ in range(60_000):
                map_blocks(lambda *_: time.sleep(0.001), 1, 1)
        except BaseException:
            has_ended.set()
            raise

    with fastml.threads(2), pytest.raises(KeyboardInterrupt):
        map_jobs(job, 2)
    assert has_ended.wait(20)
    meet_on_two_threads()


def test_the_pool_keeps_no_data_alive():
    data = np.zeros(3)
    alive = weakref.ref(data)
    with fastml.threads(4):
        map_tasks(data.__getitem__, 3)
    del data
    assert alive() is None


def test_many_callers_at_once():
    def job(offset):
        with fastml.threads(3):
            return [map_tasks(lambda i: i + offset, 9) for _ in range(50)]

    with ThreadPoolExecutor(8) as callers:
        for offset, results in enumerate(callers.map(job, range(8))):
            assert results == [list(range(offset, offset + 9))] * 50


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_gets_a_pool_of_its_own():
    meet_on_two_threads()
    child = multiprocessing.get_context("fork").Process(target=meet_on_two_threads)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_setting_nests_and_ends():
    with fastml.threads(5):
        with fastml.threads(1):
            assert thread_count() == 1
        assert thread_count() == 5
    assert thread_count() == default_thread_count()
    with pytest.raises(ValueError, match="n must be an integer, at least 1"):
        fastml.threads(0)


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_the_environment_caps_the_default(name, monkeypatch):
    monkeypatch.setenv(name, "1")
    assert default_thread_count.__wrapped__() == 1
