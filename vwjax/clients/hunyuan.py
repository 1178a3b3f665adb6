"""Asks a Hunyuan3D server, which is that project's `api_server.py`, for the mesh of a picture."""

import base64

import urllib3

from vwjax.clients.chat import UnansweredError, server_url
from vwjax.clients.keys import how_to_send_a_key, key_for
from vwjax.utils.errors import ServiceError

_FAILURES_IN_A_ROW = 3
_GLB = b"glTF"


class HunyuanClient:
    """It waits on `/generate`, since a job from `/send` that fails is reported as still running."""

    def __init__(self, url: str, has_texture: bool, timeout_s: float) -> None:
        self.url = server_url(url, "", url).rstrip("/")
        self._has_texture, self._timeout_s, self._failures = has_texture, timeout_s, 0
        self._headers = {"Authorization": f"Bearer {key}"} if (key := key_for(self.url)) else {}

    def check(self) -> None:
        """Raises `ServiceError` unless it is such a server. It starts no work."""
        if (status := self._request("GET", "/status/none", None, ServiceError).status) != 200:
            hint = (
                how_to_send_a_key(self.url) if status in (401, 403) else "Is it a Hunyuan3D server?"
            )
            raise ServiceError(f"{self.url}: /status answered {status}. {hint}")

    def mesh_of(self, png: bytes, seed: int) -> bytes:
        """Returns a GLB file. Raises `UnansweredError` if this picture gets none, and
        `ServiceError` once several in a row have not."""
        asked = {
            "image": base64.b64encode(png).decode(),
            "seed": seed,
            "texture": self._has_texture,
            "type": "glb",
        }
        self._failures += 1
        kind = ServiceError if self._failures >= _FAILURES_IN_A_ROW else UnansweredError
        answer = self._request("POST", "/generate", asked, kind)
        if answer.status != 200 or not answer.data.startswith(_GLB):
            # Its message is the same for every fault.
            hint = (
                " Textures need a server started with --enable_tex, or else pass --no-texture."
                * self._has_texture
            )
            raise kind(
                f"{self.url}: no mesh came (status {answer.status}). Its log has the cause.{hint}"
            )
        self._failures = 0
        return answer.data

    def _request(
        self, method: str, path: str, body: object, kind: type[ServiceError]
    ) -> urllib3.BaseHTTPResponse:
        try:
            return urllib3.request(
                method,
                self.url + path,
                json=body,
                headers=self._headers,
                timeout=self._timeout_s,
                retries=False,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise kind(f"{self.url}: {error}") from None
