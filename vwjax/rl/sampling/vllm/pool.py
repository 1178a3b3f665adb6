"""Spreads requests over servers, and brings back those that fail.

A server is up only while it holds the latest release. One that fails is restarted if it is ours,
or waited for if not, and gets that release before it serves again.
"""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from vwjax.rl.prompts import Completion
from vwjax.rl.sampling.vllm.server import GenerateRequest, Release, Server, UnavailableError
from vwjax.utils.errors import ServiceError


class Pool:
    def __init__(self, servers: list[Server], retries: int) -> None:
        self._servers, self._retries = servers, retries
        self._changed = threading.Condition()  # guards the next five
        self._up: dict[Server, int] = {}  # with its life, so that an old failure counts once
        self._lives: Counter[Server] = Counter()
        self._recovering: set[Server] = set()
        self._homes: dict[object, Server] = {}
        self._failure = "none was started"
        self._publishing = threading.Lock()
        self._release: Release | None = None
        self._closed = threading.Event()
        self.retried = 0

    def start(self) -> None:
        """Starts or connects to the servers. Every server must answer now, so that a wrong address
        is found at once."""
        for server in self._servers:
            server.restart()
        for server in self._servers:
            try:
                server.wait_until_healthy(self._closed, patient=False)
            except UnavailableError as error:
                raise ServiceError(f"vLLM does not answer at {error}") from None
            self._up[server] = 0

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
            for server in self._servers:
                server.close()

    def publish(self, release: Release) -> list[object]:
        """Gives every server new weights, and returns an episode key for each server that took
        them. No request may be in flight."""

        def load(server: Server, life: int) -> None:
            try:
                server.load(release)
            except UnavailableError as error:
                self._fail(server, life, error)

        with self._publishing, ThreadPoolExecutor(len(self._servers)) as threads:
            self._release = release
            with self._changed:
                up = dict(self._up)
                for server in set(self._servers) - up.keys() - self._recovering:
                    self._begin_recovery(server)
            list(threads.map(load, up, up.values()))
        with self._changed:
            self._homes = {server: server for server in self._up}
            return list(self._homes) or [None]

    def generate(
        self, episode: object, request: GenerateRequest, count: int
    ) -> Iterator[tuple[int, Completion]]:
        """Yields `count` replies, each with its number. Requests with the same `episode` go to one
        server, for its prefix cache."""
        missing = set(range(count))
        for _ in range(self._retries + 1):
            server, life = self._home_of(episode)
            assert self._release
            try:
                numbers = range(min(missing), max(missing) + 1)
                for number, completion in server.generate(request, numbers, self._release):
                    if number in missing:
                        missing.remove(number)
                        yield number, completion
            except UnavailableError as error:
                self._fail(server, life, error)
            if not missing:
                return
            with self._changed:
                self.retried += 1
        raise ServiceError(f"vLLM failed {self._retries + 1} times in a row: {self._failure}")

    def _home_of(self, episode: object) -> tuple[Server, int]:
        with self._changed:
            self._changed.wait_for(
                lambda: self._up or not self._recovering or self._closed.is_set()
            )
            if self._closed.is_set() or not self._up:
                raise ServiceError(f"no vLLM server is left: {self._failure}")
            if self._homes.get(episode) not in self._up:
                loads = Counter(self._homes.values())
                self._homes[episode] = min(self._up, key=lambda server: loads[server])
            return self._homes[episode], self._up[self._homes[episode]]

    def _fail(self, server: Server, life: int, error: UnavailableError) -> None:
        with self._changed:
            if self._up.get(server) != life or self._closed.is_set():
                return
            logging.getLogger(__name__).warning("vLLM failed, and will be tried again: %s", error)
            del self._up[server]
            self._failure = str(error)
            self._begin_recovery(server)

    def _begin_recovery(self, server: Server) -> None:
        self._recovering.add(server)
        threading.Thread(target=self._recover, args=(server,), daemon=True).start()

    def _recover(self, server: Server) -> None:
        try:
            with self._changed:
                if self._closed.is_set():
                    return
                server.restart()
            server.wait_until_healthy(self._closed)
            with self._publishing:
                assert self._release
                server.load(self._release)
                with self._changed:
                    self._lives[server] += 1
                    self._up[server] = self._lives[server]
                    self._recovering.remove(server)
                    self._changed.notify_all()
        except Exception as error:  # it stays down until the next release
            with self._changed:
                self._failure = str(error)
                self._recovering.remove(server)
                self._changed.notify_all()
