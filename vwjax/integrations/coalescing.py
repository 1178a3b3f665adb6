"""Joins the requests that arrive while one is being served into a single batch."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any


class Coalescer:
    """A trainer asks about each rollout by itself, and kernels and judges work best on many."""

    def __init__(
        self, serve: Callable[[list[Any]], list[Any]], one_at_a_time: threading.Lock
    ) -> None:
        """`serve` gives an answer for each item."""
        self._serve, self._one_at_a_time = serve, one_at_a_time
        self._waiting: list[tuple[Sequence[Any], Future[list[Any]]]] = []

    def __call__(self, items: Sequence[Any]) -> list[Any]:
        own: Future[list[Any]] = Future()
        self._waiting.append((items, own))
        with self._one_at_a_time:
            if not own.done():
                self._answer([self._waiting.pop(0) for _ in range(len(self._waiting))])
        return own.result()

    def _answer(self, requests: list[tuple[Sequence[Any], Future[list[Any]]]]) -> None:
        try:
            answers = iter(self._serve([item for items, _ in requests for item in items]))
        except Exception as error:
            for _, future in requests:
                future.set_exception(error)
            return
        for items, future in requests:
            future.set_result([next(answers) for _ in items])
