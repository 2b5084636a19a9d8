"""Times every contender on every case, and holds ours to each peer's quality."""

import functools
import time
import timeit

import pytest
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from bench.contest import OURS
from bench.families import FAMILIES
from fastml.kernels.runtime import default_thread_count

SECONDS_EACH = 0.3
ENTRIES = [
    pytest.param(family, case, name, id=f"{family.key}: {case}: {name}")
    for family in FAMILIES
    for case in family.cases
    for name in family.contenders
]
our_losses = {}


@pytest.fixture(autouse=True, scope="module")
def _scikit_learn_first():
    """It lists the loaded BLAS libraries once. With faiss's among them, it runs on one thread."""
    KMeans(1).fit([[0.0]])


@functools.lru_cache(maxsize=1)
def inputs_from(make):
    return make()


def trial(call):
    """A quick estimate of one call's seconds."""
    time.sleep(0.1)  # The last contender's threads spin for a while after their work ends.
    times = [timeit.timeit(call, number=1)]
    while len(times) < 5 and sum(times) < SECONDS_EACH:
        times.append(timeit.timeit(call, number=1))
    return min(times)


def best_setting(contender, inputs, thread_counts):
    """The seconds, thread count and call at which `contender` is fastest."""
    trials = []
    for threads in thread_counts:
        try:
            call = contender(threads, **inputs)
        except ModuleNotFoundError as error:
            pytest.skip(f"{error.name} is not installed")
        if call is not None:
            with threadpool_limits(threads):
                trials.append((trial(call), threads))
    if not trials:
        pytest.skip("does not do this job")
    seconds, threads = min(trials)
    # Some libraries keep their thread count in a global, which the last preparation sets.
    return seconds, threads, call if threads == thread_counts[-1] else contender(threads, **inputs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("family", "case", "name"), ENTRIES)
def test_speed(benchmark, family, case, name):
    inputs, cores = inputs_from(family.cases[case]), default_thread_count()
    if name == OURS:
        family.contenders[OURS](cores, **inputs)()  # Compile time is a figure of its own.
    thread_counts = [cores] if name == OURS else sorted({1, cores})
    seconds, threads, call = best_setting(family.contenders[name], inputs, thread_counts)

    benchmark.group = f"{family.key}: {case}"
    benchmark.extra_info.update(family=family.key, case=case, contender=name, threads=threads)
    rounds = 1 if seconds > 1 else max(3, min(300, round(SECONDS_EACH / seconds)))
    with threadpool_limits(threads):
        result = benchmark.pedantic(call, rounds=rounds)

    loss = benchmark.extra_info["loss"] = float(family.loss(result, **inputs))
    if name == OURS:
        our_losses[benchmark.group] = loss
    elif benchmark.group in our_losses:
        assert our_losses[benchmark.group] <= loss + family.slack, f"worse quality than {name}"
