"""Makes a client from a model's name."""

import re

from vwjax.clients.chat import Client
from vwjax.clients.gemini import GeminiClient
from vwjax.clients.openai_chat import OpenAiClient
from vwjax.errors import InputError

FORMS = "gemini:MODEL, openai:MODEL or openai:MODEL@URL"
_CLIENTS = {"gemini": GeminiClient, "openai": OpenAiClient}


def connect(model: str, timeout_s: float = 240, retries: int = 4) -> Client:
    """A missing key or a dead server fails here, before any work."""
    named = re.fullmatch(r"(gemini|openai):(.+?)(?:@(https?://.+))?", model)
    if not named:
        raise InputError(f"{model!r} is not a model; expected {FORMS}")
    if re.search(r"[@?]", named[3] or ""):
        raise InputError(
            "a model's URL is recorded, so it may hold no key; set that in the environment"
        )
    client = _CLIENTS[named[1]](named[2], named[3], timeout_s, retries)
    client.check()
    return client
