"""Running independent jobs in parallel where that is faster, with identical results."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import cache

from threadpoolctl import threadpool_limits

MIN_PARALLEL_SECONDS = 3.0  # seconds of work; a worker takes about one to start
_MAX_WORKERS = 4  # each holds its own copy of NumPy, SciPy and pandas
_MAX_CELLS = 2_500_000  # in the workers' copies of the table together


def run_parallel[Result](jobs: Sequence[Callable[[], Result]], cell_count: int) -> Iterator[Result]:
    """Yield the results in order. The first job's duration decides whether to use workers."""
    if not jobs:
        return
    start = time.thread_time()
    first, rest = jobs[0](), jobs[1:]
    seconds = (time.thread_time() - start) * len(rest)
    yield first
    worker_count = min(len(rest), _MAX_WORKERS, _MAX_CELLS // cell_count)
    yield from start_jobs(rest, worker_count if seconds >= MIN_PARALLEL_SECONDS else 1)


def start_jobs[Result](jobs: Sequence[Callable[[], Result]], worker_count: int) -> Iterator[Result]:
    """Start `jobs` in `worker_count` processes, or run them lazily if that is below 2."""
    # In a worker, such as one of scikit-learn's n_jobs, the cores are already shared out.
    if worker_count < 2 or multiprocessing.parent_process():
        return (job() for job in jobs)
    return _collect_results(jobs, _submit_jobs(jobs, worker_count))


def _submit_jobs[Result](
    jobs: Sequence[Callable[[], Result]], worker_count: int
) -> Iterator[Result]:
    from joblib import Parallel, cpu_count, delayed  # slow to import, and seldom needed

    # The backend is named, as the caller's may be one that cannot return a generator. Without
    # max_nbytes=None, joblib would hand users' data over in temporary files.
    run = Parallel(min(worker_count, cpu_count()), "loky", return_as="generator", max_nbytes=None)
    return run(delayed(_run_job)(job) for job in jobs)


def _collect_results[Result](
    jobs: Sequence[Callable[[], Result]], results: Iterator[Result]
) -> Iterator[Result]:
    """Yield `results`. If a worker is killed, run the remaining jobs in this process."""
    finished_count = 0
    with suppress(BrokenExecutor):
        for result in results:
            finished_count += 1
            yield result
    yield from (job() for job in jobs[finished_count:])


def _run_job[Result](job: Callable[[], Result]) -> Result:
    """Run `job` on one thread, as more threads would add up in another order."""
    _exit_with_parent()
    with threadpool_limits(1, "blas"):
        return job()


@cache
def _exit_with_parent() -> None:
    """Make a worker exit when its parent dies, even by a signal that cannot be handled."""

    def watch_parent(parent_id: int) -> None:
        while os.getppid() == parent_id:
            time.sleep(0.5)
        os._exit(1)

    if parent := multiprocessing.parent_process():
        threading.Thread(target=watch_parent, args=(parent.pid,), daemon=True).start()
