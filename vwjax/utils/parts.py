"""The parts of vwjax that a researcher can replace, such as the loss or the task.

A setting names a built-in or `FILE.py:NAME`, and a table beside it gives its options. Built-ins
and users' functions are called alike: first with the part's own inputs, and then with options by
name. An argument that has no default and no option takes the run's value of that name.
"""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import tyro
from pydantic import ConfigDict, JsonValue, TypeAdapter, ValidationError

from vwjax.utils.errors import InputError, describe, located
from vwjax.utils.files import JsonObject
from vwjax.utils.plugins import load_plugin, users_code

# Its keys are not known in advance, so `vwjax.cli.flags` reads their flags and tyro does not.
Options = Annotated[dict[str, JsonValue], tyro.conf.Suppress]

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True)


@dataclass(frozen=True)
class Part:
    """A function with its options. Equal parts share their compiled programs."""

    place: str  # the setting and its value, for errors
    function: Callable[..., Any]
    options: JsonObject = field(compare=False)
    wanted: tuple[str, ...]  # the arguments that it takes from the run
    is_built_in: bool
    spelt: str  # the options as text, which can be hashed

    def __call__(self, *inputs: object, **values: object) -> Any:
        """Calls the function with its options, and with those of `values` that it asks for."""
        given = self.options | {name: values[name] for name in self.wanted}
        if self.is_built_in:
            return self.function(*inputs, **given)
        with users_code(self.place):
            return self.function(*inputs, **given)


def open_part(
    setting: str,
    name: str,
    options: JsonObject,
    built_in: Mapping[str, Callable[..., Any]],
    inputs: tuple[str, ...],
    settings: JsonObject | None = None,
    values: tuple[str, ...] = (),
) -> Part:
    """Finds a part, and checks its options against its signature.

    Args:
        setting: The setting that names it, such as `grpo.loss`.
        name: The setting's value.
        options: The table of its options.
        built_in: The functions that need no file, by name.
        inputs: The names of the arguments that it is always given first.
        settings: Values for its required arguments that `options` leaves out.
        values: The names of further values, which are given to each call.
    """
    with located(setting):
        if name not in built_in and ":" not in name:
            raise InputError(f"{name!r} is not {' or '.join([*built_in, 'FILE.py:NAME'])}")
        function = built_in.get(name) or load_plugin(name)
        if not callable(function):
            raise InputError(f"{name}: expected a function")
        signature = inspect.signature(function)
        try:
            first = signature.bind_partial(*inputs).arguments
        except TypeError:
            raise InputError(f"{name}: its first arguments must be {', '.join(inputs)}") from None
    rest = {key: each for key, each in signature.parameters.items() if key not in first}
    named = {key: each for key, each in rest.items() if each.kind in _NAMED}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in rest.values())
    required = [key for key, each in named.items() if each.default is each.empty]
    with located(f"{setting}_options"):
        for key, value in options.items():
            if key in named:
                _check_type(named[key], value)
            elif not takes_any:
                known = ", ".join(key for key in named if key not in values) or "none"
                raise InputError(f"{name} has no option {key}. Its options are: {known}")
        filled = {
            key: value for key, value in (settings or {}).items() if key in required
        } | options
        if missing := [key for key in required if key not in filled and key not in values]:
            raise InputError(f"{name} needs the option {missing[0]}")
    wanted = tuple(key for key in required if key not in filled)
    spelt = json.dumps(filled, sort_keys=True)
    return Part(f"{setting}: {name}", function, filled, wanted, name in built_in, spelt)


def _check_type(parameter: inspect.Parameter, value: object) -> None:
    """Checks that an option suits its parameter's annotation, or else is of the same kind as the
    default."""
    kinds: dict[type, object] = {bool: bool, int: float, float: float, str: str}
    expected = parameter.annotation
    if expected is parameter.empty or isinstance(expected, str):
        expected = kinds.get(type(parameter.default), Any)
    try:
        TypeAdapter(expected, config=_STRICT).validate_json(json.dumps(value))
    except ValidationError as error:
        raise InputError(f"{parameter.name}: {describe(error)}") from None
