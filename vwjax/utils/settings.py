"""Settings, and the presets and TOML files that they are read from."""

import logging
import tomllib
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from vwjax.utils.errors import InputError, describe, located
from vwjax.utils.files import JsonObject, read_text


class Settings(BaseModel):
    """A table of settings. It is frozen, and a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Config = TypeVar("Config", bound=Settings)


def presets(folder: str = "") -> dict[str, Traversable]:
    files = sorted((resources.files("vwjax.configs") / folder).iterdir(), key=lambda f: f.name[:-5])
    return {file.name.removesuffix(".toml"): file for file in files if file.name.endswith(".toml")}


def load_preset(defaults: Config, preset: str | Path, folder: str = "") -> Config:
    known = presets(folder)
    if isinstance(preset, str) and preset in known:
        text = known[preset].read_text("utf-8")
    elif Path(preset).exists():
        text = read_text(Path(preset))
    else:
        raise InputError(f"{preset}: no such file, and the presets are {', '.join(known)}")
    if not text.strip():
        logging.getLogger(__name__).warning("%s is empty, so every setting has its default", preset)
    with located(preset):
        return from_toml(defaults, text)


def from_toml(defaults: Config, text: str) -> Config:
    return with_overrides(defaults, parse_toml(text))


def parse_toml(text: str) -> JsonObject:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}") from None
    except RecursionError:
        raise InputError("TOML is nested too deeply") from None


def with_overrides(config: Config, overrides: JsonObject) -> Config:
    """Returns a copy of a config with some settings changed.

    Args:
        config: A `TrainConfig`, an `EpisodeSettings` or another table of settings.
        overrides: New values, with a nested dict for each table, as in `{"grpo": {"steps": 100}}`.

    Raises:
        InputError: If a key is unknown, or a value or a combination of values is not allowed.
    """
    try:
        return type(config).model_validate(merged(config.model_dump(), overrides))
    except ValidationError as error:
        raise InputError(describe(error)) from None


def changed_settings(stored: Settings, given: Settings, ignored: tuple[str, ...]) -> list[str]:
    """Describes each setting that differs, except those whose keys start with one of `ignored`."""
    before, now = (dict(flattened(each.model_dump())) for each in (stored, given))
    return [
        f"{key} is {before.get(key, 'unset')}, not {now.get(key, 'unset')}"
        for key in before | now
        if before.get(key) != now.get(key) and not key.startswith(ignored)
    ]


def flattened(table: JsonObject, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def nested(table: JsonObject) -> JsonObject:
    """Turns keys that have dots in them into nested tables."""
    tables: JsonObject = {}
    for key, value in flattened(table):
        for part in reversed(key.split(".")):
            value = {part: value}
        tables = merged(tables, value)
    return tables


def merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: merged(base.get(key), value) for key, value in override.items()}
