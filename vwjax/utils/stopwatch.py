"""Adds up where time goes."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopwatch:
    """Adds up the seconds of named activities. Activities do not nest, and each waits for its own
    arrays, so their times add up."""

    def __init__(self, compiling_s: Callable[[], float] = float) -> None:
        """Starts with no time counted. `compiling_s` gives the seconds of compiling since it was
        last called. They are counted under `compile`, and not under the activity that they held
        up."""
        self._seconds: dict[str, float] = defaultdict(float)
        self._compiling_s = compiling_s

    @contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        self._compiling_s()
        start = time.perf_counter()
        yield
        taken = time.perf_counter() - start
        if compiling := min(self._compiling_s(), taken):
            self._seconds["compile"] += compiling
        self._seconds[activity] += taken - compiling

    def lap(self) -> dict[str, float]:
        """Returns the seconds by activity since the last lap."""
        seconds = {activity: round(total, 4) for activity, total in self._seconds.items()}
        self._seconds.clear()
        return seconds
