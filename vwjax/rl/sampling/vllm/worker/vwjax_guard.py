"""Middleware that makes every route of a vLLM server ask for its key. It runs in vLLM's
environment, so it imports nothing of vwjax.

vLLM's own `VLLM_API_KEY` leaves open the routes that pause the engine and replace its weights.
`--middleware vwjax_guard.RequireKey` asks for that key on every route.
"""

import hmac
import os
from typing import Any


class RequireKey:
    def __init__(self, app: Any) -> None:
        self._app, key = app, os.environ.get("VLLM_API_KEY", "")
        if not key:
            raise RuntimeError("vwjax_guard.RequireKey needs a secret in VLLM_API_KEY")
        self._expected = f"Bearer {key}".encode()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        if scope["type"] == "lifespan" or hmac.compare_digest(given, self._expected):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body", "body": b"the server's key is needed"})
