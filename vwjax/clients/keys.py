"""Decides which API key a server is sent. Only the environment decides, so no stored setting can
send a key elsewhere."""

import os
from collections.abc import Sequence
from urllib.parse import urlsplit

from vwjax.utils.errors import InputError

SERVER_KEYS = "VWJAX_SERVER_KEYS"
NO_KEY = "none"  # given no key, an SDK would look in the environment itself
_DEFAULT_PORTS = {"http": 80, "https": 443}


def key_for(url: str, provider_url: str | None = None, provider_keys: Sequence[str] = ()) -> str:
    """Returns the key that the user has named for this server, or else the provider's own if the
    server is the provider's. Any other server gets none."""
    if variable := _named_variables().get(_origin(url)):
        if not (key := os.environ.get(variable, "").strip()):
            raise InputError(f"{SERVER_KEYS} names a variable for {url} that is not set")
        return key
    if provider_url is None or _origin(url) != _origin(provider_url):
        return ""
    if not (key := next(filter(None, map(os.environ.get, provider_keys)), "").strip()):
        raise InputError(f"set {provider_keys[0]}, or give another server as MODEL@URL")
    return key


def how_to_send_a_key(url: str) -> str:
    parts = urlsplit(url)
    return (
        "No key was sent. To send the one in the variable MY_KEY, "
        f"set {SERVER_KEYS}={parts.scheme}://{parts.netloc}=MY_KEY"
    )


def _named_variables() -> dict[tuple[str, str, int], str]:
    named = {}
    for entry in os.environ.get(SERVER_KEYS, "").replace(",", " ").split():
        url, _, variable = entry.partition("=")
        # The entry is not quoted, since it may be a key that was pasted by mistake.
        if not (variable.isidentifier() and url.startswith(("http://", "https://"))):
            raise InputError(
                f"{SERVER_KEYS}: expected URL=VARIABLE, with commas between entries, "
                "where VARIABLE is the name of the environment variable that holds the key"
            )
        named[_origin(url)] = variable
    return named


def _origin(url: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname or "", parts.port or _DEFAULT_PORTS.get(parts.scheme, 0)
    except ValueError as error:
        raise InputError(f"{url}: not a URL: {error}") from None
