"""Every public call gives the same answer, whoever makes it and on however many threads."""

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import joblib
import pytest

import fastml
from tests.catalogue import CALLABLES, arrays_in, assert_same, build, read, table, use

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_call = pytest.mark.parametrize("name", CALLABLES)

# Large enough to be split into blocks, with the blobs run together so that solvers have work.
NARROW, WIDE, SMALL = (table(*shape) % 7 / 7 for shape in [(5003, 3), (2501, 37), (601, 9)])
BRIEF = {"max_iter": 12, "n_components": 2}


def outcome(name, rows=SMALL):
    return use(CALLABLES[name], rows, **BRIEF)


@functools.cache
def expected(name):
    return outcome(name)


@every_call
@pytest.mark.parametrize("rows", [NARROW, WIDE], ids=["narrow", "wide"])
def test_the_thread_count_changes_no_bit(name, rows):
    with fastml.threads(1):
        alone = outcome(name, rows)
    with fastml.threads(3):
        assert_same(outcome(name, rows), alone)


@every_call
def test_eight_threads_build_at_once(name):
    with ThreadPoolExecutor(8) as callers:
        for found in callers.map(outcome, [name] * 8):
            assert_same(found, expected(name), 1e-9)


@every_call
def test_eight_threads_read_one_new_model(name):
    model, parts = build(CALLABLES[name], SMALL, **BRIEF), [SMALL[first::8] for first in range(8)]
    with ThreadPoolExecutor(8) as callers:
        readings = list(callers.map(functools.partial(read, model), parts))
    for found, rows in zip(readings, parts, strict=True):
        assert_same(arrays_in(found), arrays_in(read(model, rows)), 1e-9)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child():
    wanted = list(map(expected, CALLABLES))
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        for found, ours in zip(child.map(outcome, CALLABLES, timeout=120), wanted, strict=True):
            assert_same(found, ours, 1e-9)


def test_joblib_workers_given_a_memory_map():
    wanted = list(map(expected, CALLABLES))
    jobs = (joblib.delayed(use)(member, SMALL, **BRIEF) for member in CALLABLES.values())
    for found, ours in zip(joblib.Parallel(2, max_nbytes=1000)(jobs), wanted, strict=True):
        assert_same(found, ours, 1e-9)
