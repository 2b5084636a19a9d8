"""Times every contender on every case, and holds ours to each peer's quality."""

import functools
import statistics
import sys
import time
from contextlib import ExitStack
from operator import attrgetter
from typing import NamedTuple

import pytest
from sklearn.cluster import KMeans
from threadpoolctl import ThreadpoolController

from bench.contest import OURS
from bench.families import FAMILIES
from fastml.kernels.runtime import default_thread_count

SECONDS_EACH = 0.15
SLOW = 0.5  # A call that takes longer is made only once at each setting.
ENTRIES = [
    pytest.param(family, case, name, id=f"{family.key}: {case}: {name}")
    for family in FAMILIES
    for case in family.cases
    for name in family.contenders
]
our_losses, settings = {}, ExitStack()


@pytest.fixture(autouse=True, scope="module")
def _scikit_learn_first():
    """It lists the loaded BLAS libraries once. With faiss's among them, it runs on one thread."""
    KMeans(1).fit([[0.0]])
    with settings:
        yield


@functools.lru_cache(maxsize=1)
def inputs_from(make):
    return make()


@functools.lru_cache(maxsize=1)
def _thread_pools(n_modules):
    """Finding the loaded libraries outlasts a small case, so it is done only after an import."""
    return ThreadpoolController()


def warm_up(call):
    """Compile time is a figure of its own. Some kernels are first used after a few calls."""
    call()
    started = time.perf_counter()
    for _ in range(10):
        if time.perf_counter() - started < 0.03:
            call()


def wait_for_quiet():
    """The last contender's threads spin for a while after their work ends."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


class Trial(NamedTuple):
    seconds: float
    result: object
    stayed_on_one_thread: bool


def trial(call, threads):
    """As many calls as fit in SECONDS_EACH."""
    wait_for_quiet()
    times, result = [], None
    with _thread_pools(len(sys.modules)).limit(limits=threads):
        process, own = time.process_time(), time.thread_time()
        while sum(times) < (SECONDS_EACH if len(times) > 1 else SLOW) and len(times) < 300:
            del result
            started = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - started)
        on_others = time.process_time() - process - (time.thread_time() - own)
    return Trial(statistics.median_low(times), result, on_others < 0.005 * sum(times))


@functools.lru_cache(maxsize=1)
def enter(setting):
    """Leave the last family's setting, and enter this one."""
    settings.close()
    settings.enter_context(setting())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("family", "case", "name"), ENTRIES)
def test_speed(record, family, case, name):
    cores = default_thread_count()
    enter(family.setting)
    inputs = inputs_from(family.cases[case])
    if name == OURS:
        warm_up(family.contenders[OURS](cores, **inputs))
    trials = []
    for threads in [cores] if name == OURS else sorted({1, cores}, reverse=True):
        try:
            call = family.contenders[name](threads, **inputs)
        except ModuleNotFoundError as error:
            pytest.skip(f"{error.name} is not installed")
        except ImportError, TypeError:
            if name != "scikit-learn-intelex":  # It leans on scikit-learn's private parts.
                raise
            pytest.skip(f"{name} fails to start")
        if call is not None:
            trials.append(trial(call, threads))
            if trials[-1].seconds > SECONDS_EACH and trials[-1].stayed_on_one_thread:
                break  # The other setting would repeat a long call.
    if not trials:
        pytest.skip("does not do this job")
    seconds, result, _ = min(trials, key=attrgetter("seconds"))
    record(family.key, case, name, seconds)

    loss = float(family.loss(result, **inputs))
    if name == OURS:
        our_losses[family.key, case] = loss
    elif (family.key, case) in our_losses:
        assert our_losses[family.key, case] <= loss + family.slack, f"worse quality than {name}"
