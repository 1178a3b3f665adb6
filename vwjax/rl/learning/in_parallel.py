"""Keeps the device busy. The host prepares a program's input while the one before it runs, and
small programs run side by side on a CPU, where XLA cannot use every core for one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import jax

from vwjax.native import usable_cores

Item = TypeVar("Item")
Output = TypeVar("Output")

_MOST_THREADS = 8


def in_parallel(
    function: Callable[[Item], Output], items: Iterable[Item], allowed: bool = True
) -> Iterator[Output]:
    """Works as `map` does. Results keep their order, so their sum does not depend on the number of
    cores."""

    def finished(item: Item) -> Output:
        return jax.block_until_ready(function(item))

    if not allowed or jax.default_backend() != "cpu":
        yield from _one_ahead(function, items)
        return
    threads, running = min(usable_cores(), _MOST_THREADS), deque[Future[Output]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(finished, item))
            if len(running) > threads:  # or every item and result would be held at once
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _one_ahead(function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
    """Maps a function over items, preparing the next item while one runs. A program starts only
    once the result before it has been used, since both may not fit."""
    running: list[Output] = []
    for item in items:
        if running:
            yield jax.block_until_ready(running.pop())
        running.append(function(item))  # JAX returns before the device has finished
    if running:
        yield jax.block_until_ready(running.pop())
