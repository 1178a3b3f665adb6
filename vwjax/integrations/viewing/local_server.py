"""A viser server that only pages on loopback can talk to.

A browser lets any site open a WebSocket to loopback, and viser accepts them all. It has no hook for
that, so the check is added to the one call with which it starts to listen.
"""

from http import HTTPStatus
from typing import Any

import viser
import websockets.asyncio.server

from vwjax.integrations.servers import is_local
from vwjax.utils.overriding import overriding


def local_server(port: int, title: str) -> viser.ViserServer:
    serve, guarded = websockets.asyncio.server.serve, []

    def serve_locally(*arguments: Any, process_request: Any, **options: Any) -> Any:
        def check(connection: Any, request: Any) -> Any:
            hosts = [f"//{host}" for host in request.headers.get_all("Host") or [""]]
            if not is_local(*(url.encode() for url in hosts + request.headers.get_all("Origin"))):
                return connection.respond(HTTPStatus.FORBIDDEN, "Only loopback is served.\n")
            return process_request(connection, request)

        guarded.append(True)
        return serve(*arguments, process_request=check, **options)

    with overriding(websockets.asyncio.server, "serve", serve_locally):
        server = viser.ViserServer("127.0.0.1", port, title, verbose=False)
    if not guarded:
        server.stop()
        raise OSError(f"viser {viser.__version__} cannot be kept from serving other sites' pages")
    return server
