"""Joins several processes into one learner.

All of them run the same loop, play their share of the episodes and learn. The first, the leader,
also writes the files.
"""

import pickle
import socket
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

Result = TypeVar("Result")

_LEAST_PIECE, _LARGEST_PIECE = 2**12, 2**26  # bytes; each size is compiled once

_coordinator = ""


def join(coordinator: str, processes: int, rank: int) -> None:
    """Joins the other processes. Call it before any array is made. The leader listens only on
    `coordinator`."""
    global _coordinator
    _coordinator = coordinator
    # Only the leader writes to the cache. On a GPU, processes share the autotuning of a program, so
    # one that found it in its own cache would leave the others waiting.
    jax.config.update("jax_enable_compilation_cache", False)
    jax.distributed.initialize(
        coordinator,
        processes,
        rank,
        coordinator_bind_address=coordinator,
        cluster_detection_method="deactivate",  # under Slurm or MPI it keeps one GPU a process
    )
    # XLA connects the devices at the first collective, and waits only so long for a late process:
    # 30 s under Gloo and 10 minutes under NCCL. The leader's downloads and indexing take longer.
    from_leader(lambda: None)


def own_host() -> str:
    """Returns the address by which this process reaches the leader."""
    host, _, port = _coordinator.rpartition(":")
    with socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((host, int(port)))  # it sends nothing
        return route.getsockname()[0]


def is_leader() -> bool:
    return jax.process_index() == 0


def from_leader(job: Callable[[], Result], together: Iterable[object] = ()) -> Result:
    """Runs `job` on the leader. Every process gets its result, or raises its error.

    `together` is an iterator that the job consumes and that needs every process for each item.
    """
    if jax.process_count() == 1:
        return job()
    outcome: Any = None
    try:
        outcome = job() if is_leader() else None
    except Exception as error:
        outcome = error
    deque(together, maxlen=0)
    outcome = from_process(0, outcome)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def from_process(rank: int, value: Result) -> Result:
    """Gives every process the value that one of them has."""
    data, is_source = pickle.dumps(value), jax.process_index() == rank

    def share(piece: bytes, size: int) -> bytes:
        array = np.frombuffer(piece.ljust(size, b"\0"), np.int32)
        return np.asarray(multihost_utils.broadcast_one_to_all(array, is_source)).tobytes()

    length = int.from_bytes(share(len(data).to_bytes(8), 8))
    size = min(max(1 << length.bit_length(), _LEAST_PIECE), _LARGEST_PIECE)
    received = b"".join(share(data[at : at + size], size) for at in range(0, length, size))
    return value if is_source else pickle.loads(received[:length])
