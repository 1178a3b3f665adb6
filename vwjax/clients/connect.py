"""Makes a client from a model's name."""

import re
from collections.abc import Callable

from vwjax.clients.chat import Client
from vwjax.clients.gemini import GeminiClient
from vwjax.clients.openai_chat import OpenAiClient
from vwjax.clients.vllm_chat import VllmClient
from vwjax.utils.errors import InputError

FORMS = "gemini:MODEL[@URL], openai:MODEL[@URL] or vllm:MODEL@URL"
_CLIENTS: dict[str, Callable[[str, str | None, float, int], Client]] = {
    "gemini": GeminiClient,
    "openai": OpenAiClient,
    "vllm": VllmClient,
}


def connect(model: str, timeout_s: float = 240, retries: int = 4) -> Client:
    """A missing key or a dead server fails here, before any work."""
    named = re.fullmatch(r"(gemini|openai|vllm):(.+?)(?:@(https?://.+))?", model)
    if not named:
        raise InputError(f"{model!r} is not a model; expected {FORMS}")
    if named[1] == "vllm" and not named[3]:
        raise InputError(f"{model}: give the server too, as vllm:MODEL@http://HOST:PORT/v1")
    client = _CLIENTS[named[1]](named[2], named[3], timeout_s, retries)
    client.check()
    return client
