"""Adds up where time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Activities do not nest, and each waits for its own arrays, so their times add up."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[activity] += time.perf_counter() - start

    def lap(self) -> dict[str, float]:
        """Seconds by activity since the last lap."""
        seconds = {activity: round(total, 4) for activity, total in self._seconds.items()}
        self._seconds.clear()
        return seconds
