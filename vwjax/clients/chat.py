"""What a chat model is sent, and what it answers."""

import abc
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from vwjax.errors import ServiceError

Part = str | bytes | np.ndarray  # text, or a picture as a JPEG or as uint8 [H, W, 3]

_JPEG_QUALITY = 92
_QUOTED_LENGTH = 300
_FATAL_STATUSES = (401, 403, 404)  # the key or the model's name is wrong, for every call


class UnansweredError(ServiceError):
    """One request got no usable answer. Others still may."""


@dataclass(frozen=True)
class Answer:
    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    thought: str = ""
    calls: tuple[dict[str, Any], ...] = ()  # each with a name and arguments
    is_cut_off: bool = False
    native: Any = field(default=None, repr=False)  # JSON that its service wants back


@dataclass(frozen=True, kw_only=True)
class Request:
    system: str
    # What the model is shown, by turns with its own answers. After an answer with calls, what it
    # is shown is their result.
    turns: Sequence[Sequence[Part] | Answer]
    schema: dict[str, Any] | None = None  # that the answer's JSON must follow
    tools: Sequence[dict[str, Any]] = ()  # in OpenAI's form
    calls_in_text: bool = False  # the tools are shown, and the server parses no call
    temperature: float = 0.0
    max_tokens: int = 8192
    on_text: Callable[[str], None] | None = None  # is given the answer and thought as they come


class Client(abc.ABC):
    """Retries are the SDK's own."""

    name: str
    _key: str

    @abc.abstractmethod
    def check(self) -> None:
        """Raises `ServiceError` unless the model can be reached. It costs no tokens."""

    @abc.abstractmethod
    def complete(self, request: Request) -> Answer: ...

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
            raise kind(f"{self.name}: {' '.join(said.split())[:_QUOTED_LENGTH]}") from None


def jpeg(picture: bytes | np.ndarray) -> bytes:
    if isinstance(picture, bytes):
        return picture
    Image.fromarray(picture).save(written := io.BytesIO(), "jpeg", quality=_JPEG_QUALITY)
    return written.getvalue()


def valid(text: str) -> str:
    """JSON can hold lone surrogates, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
