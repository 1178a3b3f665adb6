"""Each MCP client's workbench, for as long as the client lasts."""

import threading
import time

from vwjax.integrations.mcp_tools import Workbench, Workshop

Client = tuple[str, str]  # the header that names it, and its value

MAX_CLIENTS = 1024
IDLE_S = 24 * 3600  # after which a client that never said goodbye may be taken for gone


class Clients:
    def __init__(self, shop: Workshop) -> None:
        self._shop, self._lock = shop, threading.Lock()
        self._benches: dict[Client, Workbench] = {}
        self._last_used: dict[Client, float] = {}
        self._dropped: set[int] = set()  # hashes of those that have yet to be told

    def bench_of(self, client: Client) -> Workbench | str:
        """Returns the client's workbench, or a message that says why it has none."""
        with self._lock:
            if hash(client) in self._dropped:
                self._dropped.remove(hash(client))
                return (
                    "error: your world was dropped, after a day unused. You now have an empty one."
                )
            if client not in self._benches:
                if len(self._benches) >= MAX_CLIENTS and not self._drop_an_idle_one():
                    return f"error: the server has its limit of {MAX_CLIENTS} clients. Try later."
                self._benches[client] = Workbench(self._shop)
            self._last_used[client] = time.monotonic()
            return self._benches[client]

    def end(self, client: Client) -> None:
        with self._lock:
            self._benches.pop(client, None)
            self._last_used.pop(client, None)

    def _drop_an_idle_one(self) -> bool:
        oldest = min(self._last_used, key=self._last_used.__getitem__)
        if is_idle := time.monotonic() - self._last_used[oldest] > IDLE_S:
            del self._benches[oldest], self._last_used[oldest]
            self._dropped.add(hash(oldest))
        return is_idle
