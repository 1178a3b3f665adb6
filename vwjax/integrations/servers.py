"""Serves an ASGI app: on loopback to anyone there, and elsewhere only to holders of a token."""

import hmac
import ipaddress
import json
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from vwjax.utils.errors import InputError

App = Callable[[Any, Any, Any], Awaitable[None]]

TOKEN = "VWJAX_TOKEN"
MAX_BODY_BYTES = 64 * 2**20
_SHORTEST_TOKEN = 16


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def token_for(host: str) -> str:
    token = os.environ.get(TOKEN, "").strip()
    if (token or not is_loopback(host)) and len(token) < _SHORTEST_TOKEN:
        raise InputError(
            f"set {TOKEN} to a secret of {_SHORTEST_TOKEN} characters or more; "
            "a server that is not on loopback needs one"
        )
    return token


@dataclass(frozen=True)
class Guarded:
    app: App
    token: str

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(dict(scope["headers"]))
        if refusal is None:
            return await self.app(scope, receive, send)
        if scope["type"] == "websocket":  # closing it before it is accepted answers 403
            return await send({"type": "websocket.close"})
        headers = [(b"content-type", b"application/json")]
        headers += [(b"www-authenticate", b"Bearer")] * (refusal[0] == 401)
        await send({"type": "http.response.start", "status": refusal[0], "headers": headers})
        await send(
            {"type": "http.response.body", "body": json.dumps({"detail": refusal[1]}).encode()}
        )
        return None

    def _refusal(self, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        if self.token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, self.token.encode()):
                return 401, "send the header Authorization: Bearer TOKEN"
        elif not is_local(
            b"//" + headers.get(b"host", b""), headers.get(b"origin", b"//localhost")
        ):
            return 403, "without a token, only requests to and from loopback are served"
        if b"transfer-encoding" in headers:
            return 411, "send the body with a Content-Length"
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"the limit is {MAX_BODY_BYTES // 2**20} MiB a request"
        return None


def is_local(*urls: bytes) -> bool:
    """Whether every URL names loopback. A web page can reach loopback too, under its own site's
    name."""
    try:
        return all(is_loopback(urlsplit(url.decode()).hostname) for url in urls)
    except ValueError:
        return False


def serve(app: App, host: str, port: int, path: str, websockets: bool = False) -> None:
    """Serves an app until it is interrupted, and prints its address on standard error."""
    import uvicorn  # every extra that serves brings it

    token, family = token_for(host), socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None
    with listener:
        name = f"[{host}]" if ":" in host else host
        print(
            f"Serving http://{name}:{listener.getsockname()[1]}{path}", file=sys.stderr, flush=True
        )
        options: dict[str, Any] = {
            "log_level": "warning",
            "ws": "auto" if websockets else "none",
            "ws_max_size": MAX_BODY_BYTES,
            "ws_per_message_deflate": False,  # pictures are compressed already
            "timeout_graceful_shutdown": 2,
        }
        uvicorn.Server(uvicorn.Config(Guarded(app, token), interface="asgi3", **options)).run(
            [listener]
        )
