"""The processes of a run, each playing its share of the episodes.

They talk over sockets of their own and not through XLA, whose collectives cannot carry an error and
give up on a process that is minutes late.
"""

import functools
import pickle
import secrets
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Client, Connection, Listener
from typing import TypeVar

import jax

from vwjax.rl.learning.cluster import from_leader, from_process, own_host
from vwjax.rl.learning.courier import Courier
from vwjax.rl.learning.placement import Placement
from vwjax.utils.errors import ServiceError

Value = TypeVar("Value")


@dataclass(kw_only=True)
class Team:
    """The processes of a run. Every process calls the same methods in the same order, from one
    thread at a time. By default it is a team of one."""

    rank: int = 0
    players: int = 1  # the first ranks; a process with no sampler plays nothing
    peers: dict[int, Connection] = field(default_factory=dict)  # by rank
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
        return self.exchanged([own] * (len(self.peers) + 1))

    def exchanged(self, outgoing: Sequence[Value]) -> list[Value]:
        """Sends each process its own value. It returns the value that each has sent to this one, or
        raises the first error that one of them had."""
        if not self.peers:
            return list(outgoing)
        distinct = {id(outgoing[rank]): outgoing[rank] for rank in self.peers}
        # Views are mostly flat colour.
        packed = {key: zlib.compress(pickle.dumps(each), level=1) for key, each in distinct.items()}
        try:
            messages = self._exchange({rank: packed[id(outgoing[rank])] for rank in self.peers})
        except (EOFError, OSError):
            self._has_failed = True
            raise ServiceError("another process of this run has ended") from None
        values = [
            own if rank == self.rank else pickle.loads(zlib.decompress(messages[rank]))
            for rank, own in enumerate(outgoing)
        ]
        for value in values:
            if isinstance(value, Exception):
                self._has_failed = True
                raise value
        return values

    def courier(self, placement: Placement) -> Courier | None:
        """Returns what carries rows and their images between the processes, if there are
        several."""
        if not self.peers:
            return None
        shards = placement.processes_of_shards()
        return Courier(self.rank, len(self.peers) + 1, self.exchanged, shards)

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

    def _exchange(self, messages: dict[int, bytes]) -> dict[int, bytes]:
        """Swaps messages with each peer in turn. The lower rank sends first, and all take their
        pairs in one order, so no two wait for each other."""
        received = {}
        for rank in sorted(self.peers, key=lambda other: other ^ self.rank):
            if rank < self.rank:
                received[rank] = self.peers[rank].recv_bytes()
            self.peers[rank].send_bytes(messages[rank])
            self.sent_bytes += len(messages[rank])
            if rank > self.rank:
                received[rank] = self.peers[rank].recv_bytes()
        return received


@contextmanager
def open_team(most_players: int | None = None) -> Iterator[Team]:
    """Connects each of the run's processes to each other. One listens only until its peers have
    come, on the address by which it reaches the leader, and admits only those that know a key which
    the leader has given them."""
    size, rank = jax.process_count(), jax.process_index()
    team = Team(rank=rank, players=min(most_players or size, size))
    with ExitStack() as stack:
        if size > 1:
            key = from_leader(lambda: secrets.token_bytes(32))
            with Listener((own_host(), 0), backlog=size, authkey=key) as listener:
                addresses = [from_process(each, listener.address) for each in range(size)]
                for lower, address in enumerate(addresses[:rank]):
                    team.peers[lower] = stack.enter_context(Client(address, authkey=key))
                    team.peers[lower].send(rank)
                while len(team.peers) < size - 1:
                    peer = stack.enter_context(listener.accept())
                    team.peers[peer.recv()] = peer
        yield team
