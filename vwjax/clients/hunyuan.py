"""Asks a Hunyuan3D server, which is that project's `api_server.py`, for the mesh of a picture."""

import base64

import urllib3

from vwjax.clients.chat import UnansweredError, server_url
from vwjax.clients.keys import how_to_send_a_key, key_for
from vwjax.utils.errors import ServiceError

_FAILURES_IN_A_ROW = 3
_GLB = b"glTF"


def is_whole_glb(data: bytes) -> bool:
    """Whether the bytes begin as a GLB file, and are as long as its header says."""
    return data.startswith(_GLB) and 12 < int.from_bytes(data[8:12], "little") <= len(data)


class HunyuanClient:
    """A client of one Hunyuan3D server. It waits on `/generate`, since a job from `/send` that
    fails is reported as still running."""

    def __init__(self, url: str, has_texture: bool, timeout_s: float) -> None:
        self.url = server_url(url, "", url).rstrip("/")
        self._has_texture, self._timeout_s, self._failures = has_texture, timeout_s, 0
        self._headers = {"Authorization": f"Bearer {key}"} if (key := key_for(self.url)) else {}

    def check(self) -> None:
        """Raises `ServiceError` unless the URL is that of a Hunyuan3D server. It starts no work."""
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
        if answer.status != 200 or not is_whole_glb(answer.data):
            # Its message is the same for every fault.
            hint = (
                " For textures, Hunyuan3D-2.0 must be started with --enable_tex."
                * self._has_texture
            )
            raise kind(
                f"{self.url}: no whole mesh came (status {answer.status}). "
                f"Its log has the cause.{hint}"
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
