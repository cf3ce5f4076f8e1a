"""Thread pools for NumPy work, which releases the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain, islice

from threadpoolctl import ThreadpoolController

_MAX_THREADS = 4


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def limit_to_one_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread: the matrices are small, and results become reproducible."""
    return _get_blas_controller().limit(limits=1)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield the results in order, with few `items` in memory at once.

    There are no more threads than BLAS may use, so `threadpool_limits` and joblib limit both.
    """
    items = iter(items)
    first_items = list(islice(items, 2))
    if len(first_items) < 2:
        yield from map(function, first_items)
        return
    blas_counts = [library["num_threads"] for library in _get_blas_controller().info()]
    thread_count = min([_MAX_THREADS, *blas_counts])
    with limit_to_one_thread(), ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, chain(first_items, items), buffersize=2 * thread_count)
