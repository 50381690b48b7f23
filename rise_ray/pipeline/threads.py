"""The driver's thread pool, for planning."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from rise_ray.storage.survey import Survey

THREAD_COUNT = 16  # an S3 request is nearly all latency


def map_in_threads[Input, Result](function: Callable[[Input], Result], inputs: Iterable[Input]) -> list[Result]:
    """The threads share one cache of S3 listings, so they do not see changes that are made meanwhile."""
    if Survey.current():  # already in a pool's thread
        return list(map(function, inputs))
    with ThreadPoolExecutor(THREAD_COUNT, initializer=Survey().join) as threads:
        return list(threads.map(function, inputs))
