"""What a chat model is sent, and what it answers."""

import abc
import functools
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from PIL import Image

from vwjax.clients.keys import SERVER_KEYS, how_to_send_a_key
from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.files import JsonObject

Part = str | bytes | np.ndarray  # text, or a picture as a JPEG or as uint8 [H, W, 3]
ImageDetail = Literal["auto", "low"]
# Why a model gave no proper answer, where that is its own doing and no outage.
Fault = Literal["context_full", "cut_off", "empty", "malformed_call", "refused"]
FAULTS: dict[Fault, str] = {
    "context_full": "the conversation does not fit in the model's context",
    "cut_off": "the answer was cut off at the limit on its tokens",
    "empty": "the answer is empty",
    "malformed_call": "the model made a call that its service could not read",
    "refused": "the request was refused",
}

RESULT_IS_LAST = "The result is with the last call's."  # a turn's calls share one observation

_JPEG_QUALITY = 92
_QUOTED_LENGTH = 300
_FATAL_STATUSES = (401, 402, 403, 404)  # the key, account or model is wrong, for every call
_REJECTIONS = (400, 405, 413, 415, 422)
_REJECTIONS_IN_A_ROW = 3  # of one kind of request, which then can never succeed
_NO_CREDIT = re.compile("insufficient_quota")
_FILTERED = re.compile("content_filter|content_policy|data_?inspection_?failed", re.IGNORECASE)
# The first that a rejection mentions says what to change. {table} is `sampling` or `judge`.
_REMEDIES = {
    "/responses": "Name the model as openai-responses:MODEL",
    "temperature": "Set --{table}.temperature to None, which sends none",
    "effort|thinking.?level": "Change --{table}.reasoning-effort",
    r"max\w*tokens": "Lower --{table}.max-tokens",
    "detail|media.?resolution": "Set --{table}.image-detail to auto",
    "image|vision": "Show fewer or smaller images, with --episode.views, --episode.width or "
    "--episode.latest-images-only, or choose a model that takes them",
    "": "Check the model's name, its URL and the settings under --{table}",
}
_NO_ROOM_CODES = {"context_length_exceeded", "exceed_context_size_error"}  # OpenAI's, llama.cpp's
# For a server that gives no code: the words of vLLM, Gemini, Anthropic and others.
_NO_ROOM = re.compile(
    r"context[ _](length|window|size)|maximum model length|prompt is too long|"
    r"input token count.*exceeds|exceeded model token limit",
    re.IGNORECASE,
)


class UnansweredError(ServiceError):
    """One request got no usable answer. Others still may."""


class ContextFullError(UnansweredError):
    """The request does not fit in the model's context."""


class ReportedError(Exception):
    """An error that a service gave inside a response whose status was 200."""

    def __init__(self, error: JsonObject) -> None:
        super().__init__(error.get("message") or error)
        self.code, self.type = error.get("code"), error.get("type")


class _FilteredError(UnansweredError):
    """The service's content filter refused the request."""


class _RejectedError(UnansweredError):
    """The service would reject this request however often it were sent."""


@dataclass(frozen=True)
class Answer:
    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    thought: str = ""
    calls: tuple[JsonObject, ...] = ()  # each with a name and arguments
    is_cut_off: bool = False
    native: Any = field(default=None, repr=False)  # JSON that its service wants back
    stopped_by: Fault | None = None  # if the service says so
    echoed: JsonObject = field(default_factory=dict, repr=False)  # its reasoning, as it must return

    @property
    def fault(self) -> Fault | None:
        is_empty = not (self.text.strip() or self.calls)
        return self.stopped_by or ("cut_off" if self.is_cut_off else "empty" if is_empty else None)


@dataclass(frozen=True, kw_only=True)
class Request:
    system: str
    # What the model is shown, by turns with its own answers. After an answer with calls, what it
    # is shown is their result.
    turns: Sequence[Sequence[Part] | Answer]
    schema: JsonObject | None = None  # that the answer's JSON must follow
    tools: Sequence[JsonObject] = ()  # in OpenAI's form
    temperature: float | None = 0.0  # None sends none
    reasoning_effort: str | None = None
    image_detail: ImageDetail = "auto"
    max_tokens: int = 8192
    results_as_user: bool = False  # vLLM gets them in that role, as from the released sampler
    on_text: Callable[[str], None] | None = None  # is given the answer and thought as they come


class Client(abc.ABC):
    """The base class of a chat API's client. Retries are left to the service's SDK."""

    name: str
    url: str
    weights: str | None = None  # the folder or repository behind the model's name, if it says
    table = "sampling"  # of the settings that its requests are made from
    _key: str

    @functools.cached_property
    def _rejections(self) -> Counter[object]:
        return Counter()

    @functools.cached_property
    def _hopeless(self) -> dict[object, str]:
        """The message for each kind of request that can never succeed."""
        return {}

    def forget_rejections(self) -> None:
        """Lets every kind of request be sent again, as when a user has typed a new one."""
        self._rejections.clear()
        self._hopeless.clear()

    @property
    def identity(self) -> list[str | None]:
        """The name, URL and weights of the model that answers, as far as they are known."""
        return [self.name, self.url.rstrip("/"), self.weights]

    @abc.abstractmethod
    def check(self) -> None:
        """Raises `ServiceError` unless the model can be reached. It costs next to nothing."""

    @abc.abstractmethod
    def _complete(self, request: Request) -> Answer: ...

    def complete(self, request: Request) -> Answer:
        """Sends a request, and returns the answer. It raises `UnansweredError` for an outage, and
        `ServiceError` once it is clear that such a request can never succeed. A model's own failure
        has a `fault`."""
        # A server may take every first turn, and no later one.
        kind = len(request.turns), bool(request.tools), (request.schema or {}).get("title")
        if kind in self._hopeless:  # other threads have requests waiting
            raise ServiceError(self._hopeless[kind])
        try:
            answer = self._complete(request)
        except ContextFullError:
            return Answer("", stopped_by="context_full")
        except _FilteredError:
            return Answer("", stopped_by="refused")
        except _RejectedError as error:
            self._rejections[kind] += 1
            if self._rejections[kind] < _REJECTIONS_IN_A_ROW:
                raise
            raise ServiceError(self._hopeless.setdefault(kind, str(error))) from None
        self._rejections[kind] = 0
        return answer

    @contextmanager
    def _reporting(self, is_fatal: bool = False) -> Iterator[None]:
        """Turns an SDK's error into one of ours. A server's message may quote the key, so it is cut
        out."""
        try:
            yield
        except ServiceError:
            raise
        except Exception as error:  # each SDK lets its HTTP library's errors through
            status = getattr(error, "status_code", None) or getattr(error, "code", None)
            codes = {str(getattr(error, name, "")) for name in ("code", "type")}
            said = f"{type(error).__name__}: {error}"
            said = said.replace(self._key, "[key]") if self._key else said
            said, quoted = " ".join(said.split()), " ".join(said.split())[:_QUOTED_LENGTH]
            kind: type[ServiceError] = UnansweredError
            if is_fatal or status in _FATAL_STATUSES or _NO_CREDIT.search(f"{said} {codes}"):
                kind = ServiceError
                if status in (400, 401, 403) and not self._key:
                    quoted += f". {how_to_send_a_key(self.url)}"
            elif codes & _NO_ROOM_CODES or (status in _REJECTIONS and _NO_ROOM.search(said)):
                kind = ContextFullError
            elif _FILTERED.search(said if status in _REJECTIONS else " ".join(codes)):
                kind = _FilteredError
            elif status in _REJECTIONS:
                remedy = next(v for k, v in _REMEDIES.items() if re.search(k, said, re.IGNORECASE))
                kind, quoted = (
                    _RejectedError,
                    f"{quoted.rstrip('.')}. {remedy.format(table=self.table)}.",
                )
            raise kind(f"{self.name}: {quoted}") from None


def server_url(given: str | None, variable: str, default: str) -> str:
    """Returns the URL given after the model's name, or else that in the SDK's environment variable,
    or else the default."""
    url = given or os.environ.get(variable) or default
    if re.search(r"[@?]", re.sub(r"\?api-version=[\w.-]+$", "", url)):
        raise InputError(
            f"a model's URL is logged, so it must not contain a key; name the key in {SERVER_KEYS}"
        )
    return url


def jpeg(picture: bytes | np.ndarray) -> bytes:
    if isinstance(picture, bytes):
        return picture
    Image.fromarray(picture).save(written := io.BytesIO(), "jpeg", quality=_JPEG_QUALITY)
    return written.getvalue()


def valid(text: str) -> str:
    """Replaces lone surrogates, which JSON can hold and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
