"""One vLLM server's routes."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import numpy as np
import urllib3

from vwjax.clients.keys import how_to_send_a_key, key_for
from vwjax.rl.config.machines import VllmSettings
from vwjax.rl.prompts import Completion
from vwjax.rl.sampling.vllm.process import LocalProcess
from vwjax.utils.errors import ServiceError
from vwjax.utils.files import JsonObject

OPEN_REQUESTS = 256  # to one server at a time
_POLL_S, _CONNECT_S = 0.25, 10.0
_QUOTED_LENGTH = 400
_TOKENS_AN_EVENT = 64  # of a stream, which shows that the server has not hung


class UnavailableError(Exception):
    """The server failed, and another one, or this one later, may not."""


@dataclass(frozen=True)
class Release:
    """Weights on disk, under the name that a server must report for them."""

    version: str
    folder: Path
    is_adapter: bool
    has_experts: bool


@dataclass(frozen=True)
class GenerateRequest:
    inputs: JsonObject
    sampling: JsonObject
    expanded: list[int]  # the prompt as the learner reads it, and as the server must


class Server:
    def __init__(self, settings: VllmSettings, source: str | LocalProcess) -> None:
        self._timeout_s = settings.timeout_s
        self._key = key_for(source) if isinstance(source, str) else source.key
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        # vLLM closes idle connections, and a request that met one closing would count as a fault.
        self._http = urllib3.PoolManager(
            headers=headers | {"Connection": "close"}, maxsize=OPEN_REQUESTS, retries=False
        )
        self._process = None if isinstance(source, str) else source
        self._adapter: str | None = None
        self.url = source.rstrip("/") if isinstance(source, str) else ""

    def restart(self) -> None:
        """Restarts the server if we started it."""
        if self._process:
            self._process.stop()
            self.url, self._adapter = self._process.start(), None

    def close(self) -> None:
        if self._process:
            self._process.stop()
        self._http.clear()

    def wait_until_healthy(self, cancelled: Event, patient: bool = True) -> None:
        deadline = time.monotonic() + self._timeout_s * (patient or bool(self._process))
        while True:
            try:
                self._call("GET", "/health")
                return
            except UnavailableError:
                if self._process and (why := self._process.why_ended()):
                    raise UnavailableError(f"{self.url}: {why}") from None
                if time.monotonic() > deadline or cancelled.wait(_POLL_S):
                    raise

    def load(self, release: Release) -> None:
        if release.is_adapter:
            self._load_adapter(release)
        # Pausing also clears the prefix and image caches, which the old weights filled.
        self._call("POST", "/pause?mode=wait")
        if not release.is_adapter:
            path = {"weights_path": str(release.folder)}
            self._call("POST", "/collective_rpc", {"method": "reload_weights", "kwargs": path})
            if release.has_experts and self._process:
                self._call("POST", "/collective_rpc", {"method": "repack_experts"})
        self._call("POST", "/update_weight_version", {"new_version": release.version})
        self._call("POST", "/resume")

    def generate(
        self, request: GenerateRequest, numbers: range, release: Release
    ) -> Iterator[tuple[int, Completion]]:
        """Yields the request's replies of these numbers, each as soon as it ends."""
        sampling = request.sampling | {"n": len(numbers), "stream_interval": _TOKENS_AN_EVENT}
        sampling["seed"] += numbers.start
        body = request.inputs | {"sampling_params": sampling, "stream": True}
        body |= {"model": release.version} if release.is_adapter else {}
        with self._call("POST", "/inference/v1/generate", body, stream=True) as answer:
            try:
                events = (json.loads(line[6:]) for line in answer if line.startswith(b"data: {"))
                yield from _replies(events, numbers, request.expanded, release.version)
            except (urllib3.exceptions.HTTPError, ValueError, KeyError, TypeError) as error:
                raise UnavailableError(f"{self.url}: {error}") from None

    def _load_adapter(self, release: Release) -> None:
        if self._adapter:
            with suppress(UnavailableError):  # a server that was restarted no longer has it
                self._call("POST", "/v1/unload_lora_adapter", {"lora_name": self._adapter})
        self._adapter = release.version
        adapter = {"lora_name": release.version, "lora_path": str(release.folder)}
        self._call("POST", "/v1/load_lora_adapter", adapter)

    def _call(
        self, method: str, route: str, body: object = None, stream: bool = False
    ) -> urllib3.BaseHTTPResponse:
        timeout = urllib3.Timeout(connect=min(_CONNECT_S, self._timeout_s), read=self._timeout_s)
        try:
            answer = self._http.request(
                method, self.url + route, json=body, timeout=timeout, preload_content=not stream
            )
        except urllib3.exceptions.HTTPError as error:
            raise UnavailableError(f"{self.url}{route}: {error}") from None
        if answer.status == 200:
            return answer
        said = answer.data[:_QUOTED_LENGTH].decode(errors="replace")
        if answer.status == 401 and not self._key:
            said += f". {how_to_send_a_key(self.url)}"
        failure = ServiceError if answer.status in (400, 401, 403, 422) else UnavailableError
        raise failure(f"{self.url}{route}: status {answer.status}: {said}")


def _replies(
    events: Iterator[JsonObject], numbers: range, expanded: list[int], version: str
) -> Iterator[tuple[int, Completion]]:
    count = len(numbers)
    drawn: dict[int, list[JsonObject]] = defaultdict(list)
    for event in events:
        if "error" in event:
            raise ValueError(event["error"])
        if (read := event.get("prompt_token_ids") or expanded) != expanded:
            raise ServiceError(
                f"vLLM read a prompt as {len(read)} tokens that differ from the learner's "
                f"{len(expanded)}. Its model or image processor is not this run's."
            )
        for choice in event["choices"]:
            ending, so_far = choice["finish_reason"], drawn[choice["index"]]
            if ending not in (None, "stop", "length"):
                raise ValueError(f"a reply ended with {ending!r}")
            so_far += choice["logprobs"]["content"]
            if ending is None:
                continue
            if (used := {span["version"] for span in choice["weight_versions"]}) != {version}:
                raise ValueError(f"it sampled from weights {sorted(used)}, not {version}")
            count -= 1
            tokens = np.array([each["token_id"] for each in so_far], np.int32)
            logprobs = np.array([each["logprob"] for each in so_far], np.float32)
            yield numbers.start + choice["index"], Completion(tokens, logprobs)
    if count:
        raise ValueError("its answer was cut short")
