"""The processes of a run, each playing its share of the episodes.

They talk over sockets of their own and not through XLA, whose collectives cannot carry an error and
give up on a process that is minutes late.
"""

import functools
import pickle
import secrets
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Client, Connection, Listener
from typing import TypeVar

import jax

from vwjax.rl.learning.cluster import coordinator_host, from_leader, is_leader
from vwjax.utils.errors import ServiceError

Value = TypeVar("Value")


@dataclass(kw_only=True)
class Team:
    """The processes of a run. Every process calls the same methods in the same order, from one
    thread at a time. By default it is a team of one."""

    rank: int = 0
    players: int = 1  # the first ranks; a process with no sampler plays nothing
    peers: list[Connection] = field(default_factory=list)  # the leader's to all, or one to it
    sent_bytes: int = 0
    _has_failed: bool = False

    def share(self, count: int) -> range:
        """Returns which of `count` cases this process plays."""
        return range(self.rank if self.rank < self.players else count, count, self.players)

    def pooled(self, own: Mapping[int, Value]) -> list[Value]:
        """Returns the values of all processes, in the order of their keys."""
        everything = functools.reduce(lambda a, b: {**a, **b}, self.gathered(own))
        return [everything[key] for key in sorted(everything)]

    def gathered(self, own: Value) -> list[Value]:
        """Returns each process's value, or raises the first error that one of them had."""
        if not self.peers:
            return [own]
        message = zlib.compress(pickle.dumps(own), level=1)  # views are mostly flat colour
        self.sent_bytes += len(message)
        try:
            messages = self._exchange(message)
        except (EOFError, OSError):
            self._has_failed = True
            raise ServiceError("another process of this run has ended") from None
        values = [
            own if rank == self.rank else pickle.loads(zlib.decompress(each))
            for rank, each in enumerate(messages)
        ]
        for value in values:
            if isinstance(value, Exception):
                self._has_failed = True
                raise value
        return values

    @contextmanager
    def together(self) -> Iterator[None]:
        """Guards a block that every process runs. If it fails on one, all raise that error, and
        none is left waiting."""
        self._has_failed = False
        try:
            yield
        except Exception as error:
            if not self._has_failed:
                self.gathered(error)
            raise
        self.gathered(None)

    def _exchange(self, message: bytes) -> list[bytes]:
        if self.rank:
            self.peers[0].send_bytes(message)
            return self.peers[0].recv()
        messages = [message, *(peer.recv_bytes() for peer in self.peers)]
        for peer in self.peers:
            peer.send(messages)
        return messages


@contextmanager
def open_team(most_players: int | None = None) -> Iterator[Team]:
    """Connects the run's processes. The leader listens on the coordinator's host only until all
    have come, and admits only those that know a key which it has given them."""
    size, rank = jax.process_count(), jax.process_index()
    team = Team(rank=rank, players=min(most_players or size, size))
    with ExitStack() as stack:
        if size > 1 and is_leader():
            key = secrets.token_bytes(32)
            with Listener((coordinator_host(), 0), backlog=size, authkey=key) as listener:
                from_leader(lambda: (listener.address, key))
                arrived = [stack.enter_context(listener.accept()) for _ in range(size - 1)]
            team.peers = sorted(arrived, key=lambda peer: peer.recv())
        elif size > 1:
            (_, port), key = from_leader(lambda: (("", 0), b""))
            team.peers = [stack.enter_context(Client((coordinator_host(), port), authkey=key))]
            team.peers[0].send(rank)
        yield team
