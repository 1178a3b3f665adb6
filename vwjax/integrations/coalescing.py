"""Joins the requests that arrive while one is being served into a single batch."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from vwjax.utils.errors import InputError, ServiceError


class Coalescer:
    """Serves requests in batches. A trainer asks about each rollout by itself, and kernels and
    judges work best on many."""

    def __init__(
        self,
        serve: Callable[[list[Any]], list[Any]],
        one_at_a_time: threading.Lock,
        **refusal: object,
    ) -> None:
        """Makes a queue. `serve` gives an answer for each item. A bad item gets `refusal` with an
        `error`."""
        self._serve, self._one_at_a_time, self._refusal = serve, one_at_a_time, refusal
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
            answers = iter(self._serve_apart([item for items, _ in requests for item in items]))
        except Exception as error:
            if len(requests) > 1 and not isinstance(error, ServiceError):
                for request in requests:  # only the one that caused it fails
                    self._answer([request])
                return
            for _, future in requests:
                future.set_exception(error)
            return
        for items, future in requests:
            future.set_result([next(answers) for _ in items])

    def _serve_apart(self, items: list[Any]) -> list[Any]:
        """Serves the items. If one is bad input, it halves them until that one is alone."""
        try:
            return self._serve(items)
        except InputError as error:
            if len(items) < 2:
                return [self._refusal | {"error": str(error)} for _ in items]
        half = len(items) // 2
        return self._serve_apart(items[:half]) + self._serve_apart(items[half:])
