"""Asks a model for structured answers, and caches them so that none is asked for twice."""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import platformdirs
from pydantic import BaseModel, ConfigDict, ValidationError

from vwjax.clients.chat import FAULTS, Client, Part, Request, UnansweredError, jpeg
from vwjax.utils.errors import ServiceError
from vwjax.utils.files import JsonObject, write_text


class Form(BaseModel):
    """The base class of an answer's JSON schema. A strict schema may have no optional field and no
    other key."""

    model_config = ConfigDict(extra="ignore", json_schema_extra={"additionalProperties": False})


Filled = TypeVar("Filled", bound=Form)


class CapError(ServiceError):
    """The limit on the number of calls has been reached."""


class Asker:
    """Asks one model, from any number of threads. `usage` counts calls, cached answers, failures
    and tokens."""

    def __init__(
        self,
        client: Client,
        *,
        max_calls: int | None = None,
        max_tokens: int = 8192,
        cache: Path | None = None,
        options: JsonObject | None = None,
    ) -> None:
        """Wraps a client with a cache and a limit on calls. `options` are further fields of each
        `Request`."""
        self._options = options or {}
        self.client, self._max_calls, self._max_tokens = client, max_calls, max_tokens
        self._cache = cache or platformdirs.user_cache_path("vwjax") / "answers"
        self.usage = Counter(
            dict.fromkeys(("calls", "cached", "failed", "input_tokens", "output_tokens"), 0)
        )
        self._lock = threading.Lock()
        self._asking: dict[str, threading.Lock] = {}

    def ask(
        self,
        system: str,
        parts: Sequence[Part],
        form: type[Filled],
        temperature: float | None = 0,
        is_usable: Callable[[Filled], bool] = lambda _: True,
    ) -> Filled:
        """Returns the model's answer in the given form. It raises `UnansweredError` for one that is
        late, refused, cut off or unreadable. Those are not kept, so asking again tries again."""
        schema = form.model_json_schema()
        parts = [part if isinstance(part, str) else jpeg(part) for part in parts]
        sampling = [temperature, self._max_tokens, *self._options.items()]
        key = _key([self.client.identity, system, schema, *sampling], parts)
        request = Request(
            system=system,
            turns=[parts],
            schema=schema,
            temperature=temperature,
            max_tokens=self._max_tokens,
            **self._options,
        )
        with self._lock:
            same_question = self._asking.setdefault(key, threading.Lock())
        try:
            with same_question:
                return self._kept_or_asked(
                    self._cache / key[:2] / f"{key}.json", request, form, is_usable
                )
        finally:
            self._asking.pop(key, None)

    def _kept_or_asked(
        self, path: Path, request: Request, form: type[Filled], is_usable: Callable[[Filled], bool]
    ) -> Filled:
        if path.is_file() and (kept := _read(path.read_bytes(), form)):
            self._count(cached=1)
            return kept
        with self._lock:
            if self._max_calls is not None and self.usage["calls"] >= self._max_calls:
                raise CapError(
                    f"{self.client.name}: the limit of {self._max_calls} calls has been reached"
                )
            self.usage["calls"] += 1
        try:
            answer = self.client.complete(request)
            self._count(input_tokens=answer.input_tokens, output_tokens=answer.output_tokens)
            text = answer.text.strip()
            if not text.startswith("{"):  # some servers leave the thought or a fence around it
                text = text.split("</think>", 1)[-1]
                text = text[text.find("{") : text.rfind("}") + 1] or text
            filled = _read(text.encode(errors="replace"), form)
            if answer.fault or filled is None or not is_usable(filled):
                said = FAULTS[answer.fault] if answer.fault else "the answer is unreadable"
                raise UnansweredError(f"{self.client.name}: {said}")
        except UnansweredError:
            self._count(failed=1)
            raise
        with suppress(OSError):  # the cache may be read-only
            write_text(path, filled.model_dump_json())
        return filled

    def _count(self, **amounts: int) -> None:
        with self._lock:
            self.usage.update(amounts)


def _read(text: bytes, form: type[Filled]) -> Filled | None:
    try:
        return form.model_validate_json(text)
    except ValidationError:
        return None


def _key(settings: list[object], parts: Sequence[Part]) -> str:
    named = [p if isinstance(p, str) else [hashlib.sha256(jpeg(p)).hexdigest()] for p in parts]
    return hashlib.sha256(json.dumps([settings, named]).encode()).hexdigest()


def quoted(**values: object) -> str:
    """Writes text from users and agents as JSON, so that nothing in it can end the quotation."""
    return json.dumps(values, ensure_ascii=False)
