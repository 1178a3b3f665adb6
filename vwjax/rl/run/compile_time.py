"""How long JAX has spent tracing and compiling, from the events that it reports."""

import functools
from collections import deque

import jax

_EVENTS = "/jax/core/compile/"


@functools.cache
def _spans() -> deque[tuple[float, float]]:
    spans: deque[tuple[float, float]] = deque(maxlen=2**16)

    def note(event: str, start_time: float, end_time: float, **_: str | int) -> None:
        if event.startswith(_EVENTS):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(note)
    return spans


def compiling_s() -> float:
    """Returns the seconds since the last call in which any thread was tracing or compiling."""
    spans, total, reached = _spans(), 0.0, 0.0
    for start, end in sorted(spans.popleft() for _ in range(len(spans))):
        total += max(end - max(start, reached), 0)  # traces nest, and threads overlap
        reached = max(reached, end)
    return total
