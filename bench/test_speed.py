"""Times every contender on every case, and holds ours to each peer's quality."""

import functools
import statistics
import sys
import time
from contextlib import ExitStack
from operator import itemgetter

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


def trial(call, threads):
    """The median seconds of as many calls as fit in SECONDS_EACH, and the last result."""
    wait_for_quiet()
    times, result = [], None
    with _thread_pools(len(sys.modules)).limit(limits=threads):
        while sum(times) < (SECONDS_EACH if len(times) > 1 else SLOW) and len(times) < 300:
            del result
            started = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - started)
    return statistics.median_low(times), result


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
    for threads in [cores] if name == OURS else sorted({1, cores}):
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
    if not trials:
        pytest.skip("does not do this job")
    seconds, result = min(trials, key=itemgetter(0))
    record(family.key, case, name, seconds)

    loss = float(family.loss(result, **inputs))
    if name == OURS:
        our_losses[family.key, case] = loss
    elif (family.key, case) in our_losses:
        assert our_losses[family.key, case] <= loss + family.slack, f"worse quality than {name}"
