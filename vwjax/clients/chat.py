"""What a chat model is sent, and what it answers."""

import abc
import io
import os
import re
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
# Why a model gave no proper answer, where that is its own doing and no outage.
Fault = Literal["context_full", "cut_off", "empty", "malformed_call", "refused"]
FAULTS: dict[Fault, str] = {
    "context_full": "the conversation does not fit in the model's context",
    "cut_off": "the answer was cut off at the limit on its tokens",
    "empty": "the answer is empty",
    "malformed_call": "the model made a call that its service could not read",
    "refused": "the request was refused",
}

_JPEG_QUALITY = 92
_QUOTED_LENGTH = 300
_FATAL_STATUSES = (401, 403, 404)  # the key or the model's name is wrong, for every call
# In the words of vLLM, OpenAI, Gemini, Anthropic, llama.cpp and others.
_NO_ROOM = re.compile(
    r"context[ _](length|window|size)|maximum model length|prompt is too long|"
    r"input token count.*exceeds|exceeded model token limit",
    re.IGNORECASE,
)


class UnansweredError(ServiceError):
    """One request got no usable answer. Others still may."""


class ContextFullError(UnansweredError):
    """The request does not fit in the model's context."""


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
    temperature: float = 0.0
    max_tokens: int = 8192
    on_text: Callable[[str], None] | None = None  # is given the answer and thought as they come


class Client(abc.ABC):
    """Retries are the SDK's own."""

    name: str
    url: str
    weights: str | None = None  # the folder or repository behind the model's name, if it says
    _key: str

    @property
    def identity(self) -> list[str | None]:
        """Everything that is known about which model answers."""
        return [self.name, self.url.rstrip("/"), self.weights]

    @abc.abstractmethod
    def check(self) -> None:
        """Raises `ServiceError` unless the model can be reached. It costs no tokens."""

    @abc.abstractmethod
    def _complete(self, request: Request) -> Answer: ...

    def complete(self, request: Request) -> Answer:
        """Raises `UnansweredError` only for an outage. A model's own failure has a `fault`."""
        try:
            return self._complete(request)
        except ContextFullError:
            return Answer("", stopped_by="context_full")

    @contextmanager
    def _reporting(self, is_fatal: bool = False) -> Iterator[None]:
        """A server's message may quote the key, so it is cut out."""
        try:
            yield
        except ServiceError:
            raise
        except Exception as error:  # each SDK lets its HTTP library's errors through
            status = getattr(error, "status_code", None) or getattr(error, "code", None)
            said = f"{type(error).__name__}: {error}"
            said = said.replace(self._key, "[key]") if self._key else said
            kind = ServiceError if is_fatal or status in _FATAL_STATUSES else UnansweredError
            if kind is UnansweredError and status in (400, 413, 422) and _NO_ROOM.search(said):
                kind = ContextFullError
            said = " ".join(said.split())[:_QUOTED_LENGTH]
            if status in (400, 401, 403) and kind is ServiceError and not self._key:
                said += f". {how_to_send_a_key(self.url)}"
            raise kind(f"{self.name}: {said}") from None


def server_url(given: str | None, variable: str, default: str) -> str:
    """The one after the model's name, or else that of the SDK's own environment variable."""
    url = given or os.environ.get(variable) or default
    if re.search(r"[@?]", url):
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
    """JSON can hold lone surrogates, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
