"""The one thread pool. It runs serial kernels, which release the GIL, over fixed blocks.

Block edges depend on the size of the job alone and results come back in order, so the number of
threads never changes a bit. The calling thread works too, and waits only for helpers that have
started: a busy pool slows a job down but cannot block it.
"""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from typing import Any

# In nanoseconds. Waking a thread costs about as much as the shortest block; the longest keeps
# Ctrl-C prompt; between the two, a job has enough blocks to balance the load.
SHORTEST_BLOCK, LONGEST_BLOCK = 80e3, 10e6
BLOCKS_PER_JOB = 64

_UNCHANGED = nullcontext()
_limit: ContextVar[int | None] = ContextVar("fastml_threads", default=None)
_enclosing: ContextVar[_Job[Any] | None] = ContextVar("fastml_job", default=None)


class _Abandoned(BaseException):
    """Ends a job whose result is no longer wanted."""


@functools.cache
def default_thread_count() -> int:
    """The usable cores, capped by `OMP_NUM_THREADS` and `NUMBA_NUM_THREADS`."""
    from joblib import cpu_count  # Slow to import, and small jobs never ask.

    settings = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    outermost = (setting.split(",")[0].strip() for setting in settings)
    caps = [int(cap) for cap in outermost if cap.isdecimal() and int(cap) > 0]
    return min([int(cpu_count()), *caps])


def thread_count() -> int:
    """How many threads a job started here may use, the caller included."""
    return _limit.get() or default_thread_count()


def limit_threads(count: int | None) -> AbstractContextManager[None]:
    """Run jobs started by this thread on `count` threads. None changes nothing."""
    return _limited(count) if count else _UNCHANGED


@contextmanager
def _limited(count: int) -> Iterator[None]:
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


def map_blocks[R](
    task: Callable[[int, int], R], n_items: int, nanoseconds_each: float, *, multiple: int = 1
) -> list[R]:
    """Return `task(start, stop)` for consecutive blocks that cover `range(n_items)`.

    `nanoseconds_each` is a rough cost of one item, worked out from shapes, never measured. Block
    lengths are a multiple of `multiple`. Before fanning out, `task(0, 0)` runs in the caller, so
    that its kernels compile where Ctrl-C can reach them.
    """
    total = n_items * nanoseconds_each
    if total < 2 * SHORTEST_BLOCK or n_items <= multiple:
        _stop_if_abandoned()
        return [task(0, n_items)]
    block_time = min(max(total / BLOCKS_PER_JOB, SHORTEST_BLOCK), LONGEST_BLOCK)
    length = multiple * math.ceil(n_items / (int(total / block_time) * multiple))
    task(0, 0)
    return map_tasks(
        lambda block: task(block * length, min((block + 1) * length, n_items)),
        math.ceil(n_items / length),
    )


def map_tasks[R](task: Callable[[int], R], n_tasks: int) -> list[R]:
    """Return `[task(i) for i in range(n_tasks)]`, computed on the pool. Nested jobs run inline."""
    n_helpers = min(thread_count(), n_tasks) - 1 if n_tasks > 1 else 0
    if n_helpers == 0:
        return list(map(task, _while_wanted(n_tasks)))
    _stop_if_abandoned()
    job = _Job(task, n_tasks)
    try:
        _pool.submit(job.help, n_helpers, n_helpers)
        _run_within(1, _enclosing.get(), job.work)
    finally:
        job.wait()
        results, errors = job.abandon()
    if errors:
        raise errors[0]
    return results


def map_jobs[R](job: Callable[[int], R], n_jobs: int) -> list[R]:
    """`map_tasks` for long jobs that share no output, such as whole fits.

    Jobs that would leave threads idle run last, and divide the threads among them. After an error
    or Ctrl-C, the others are not awaited, and each ends when it next asks for a block.
    """
    n_threads = thread_count()
    n_spare = n_jobs % n_threads
    waves = range(n_jobs - n_spare), range(n_jobs - n_spare, n_jobs)
    return [result for wave in waves if wave for result in _run_wave(job, wave, n_threads)]


def _run_wave[R](job: Callable[[int], R], indices: range, n_threads: int) -> list[R]:
    n_at_once = min(n_threads, len(indices))
    if n_at_once == 1:
        return [job(indices[position]) for position in _while_wanted(len(indices))]

    def run(position: int) -> R:
        return _run_within(n_threads // n_at_once, wave, lambda: job(indices[position]))

    wave: _Job[R] = _Job(run, len(indices))
    try:
        _pool.submit(wave.help, n_at_once - 1, n_threads - 1)
        with suppress(_Abandoned):
            wave.work()
        wave.wait()
    finally:
        results, errors = wave.abandon()
    if errors:
        raise errors[0]
    return results


def _run_within[R](n_threads: int, enclosing: _Job[Any] | None, work: Callable[[], R]) -> R:
    """In a context of its own, since Ctrl-C can strike before a `finally` would undo a setting."""

    def run() -> R:
        _limit.set(n_threads)
        _enclosing.set(enclosing)
        return work()

    return copy_context().run(run)


def _stop_if_abandoned() -> None:
    if (job := _enclosing.get()) is not None and job.is_abandoned:
        raise _Abandoned


def _while_wanted(count: int) -> Iterator[int]:
    for index in range(count):
        _stop_if_abandoned()
        yield index


class _Job[R]:
    def __init__(self, task: Callable[[int], R], n_tasks: int) -> None:
        self.is_abandoned = False
        self._waiting = [(task, index) for index in reversed(range(n_tasks))]
        self._results: list[Any] = [None] * n_tasks
        self._errors: list[BaseException] = []
        self._helpers: list[threading.Lock] = []

    def work(self) -> None:
        while True:
            try:
                task, index = self._waiting.pop()
            except IndexError:
                return
            self._results[index] = task(index)

    def help(self) -> None:
        with (busy := threading.Lock()):
            self._helpers.append(busy)
            try:
                self.work()
            except BaseException as error:
                self._errors.append(error)
                self._waiting.clear()
                self.is_abandoned = True

    def wait(self) -> None:
        """Start no more tasks, and wait for those that are running."""
        self._waiting.clear()
        for busy in self._helpers:
            busy.acquire()

    def abandon(self) -> tuple[list[R], list[BaseException]]:
        """Let go of all data: a late helper may still hold the job."""
        self._waiting.clear()
        self.is_abandoned = True
        outcome = self._results, self._errors
        self._results, self._errors = [None] * len(self._results), []
        return outcome


class _Pool:
    """Daemon threads on one queue. `ThreadPoolExecutor` refuses work once the main thread ends."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._growing = threading.Lock()
        self._size = 0

    def submit(self, work: Callable[[], None], copies: int, n_threads: int) -> None:
        with self._growing:
            while self._size < n_threads:
                threading.Thread(target=self._serve, name="fastml", daemon=True).start()
                self._size += 1
        for _ in range(copies):
            self._queue.put(work)

    def _serve(self) -> None:
        _limit.set(1)
        while True:
            self._queue.get()()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)
