"""Makes a client from a model's name."""

import re
from collections.abc import Callable

from vwjax.clients.chat import Client
from vwjax.clients.gemini import GeminiClient
from vwjax.clients.openai_chat import OpenAiClient
from vwjax.clients.openai_responses import ResponsesClient
from vwjax.clients.vllm_chat import VllmClient
from vwjax.utils.errors import InputError

FORMS = "gemini:MODEL[@URL], openai:MODEL[@URL], openai-responses:MODEL[@URL] or vllm:MODEL@URL"
_CLIENTS: dict[str, Callable[[str, str | None, float, int], Client]] = {
    "gemini": GeminiClient,
    "openai": OpenAiClient,
    "openai-responses": ResponsesClient,
    "vllm": VllmClient,
}


def connect(
    model: str, timeout_s: float = 240, retries: int = 4, table: str = "sampling"
) -> Client:
    """Returns a client for a model such as `openai:MODEL@URL`. A missing key or a dead server fails
    here, before any work. `table` names the settings that an error may ask the user to change."""
    named = re.fullmatch(rf"({'|'.join(_CLIENTS)}):(.+?)(?:@(https?://.+))?", model)
    if not named:
        raise InputError(f"{model!r} is not a model; expected {FORMS}")
    if named[1] == "vllm" and not named[3]:
        raise InputError(f"{model}: give the server too, as vllm:MODEL@http://HOST:PORT/v1")
    client = _CLIENTS[named[1]](named[2], named[3], timeout_s, retries)
    client.table = table
    client.check()
    return client
