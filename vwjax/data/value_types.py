"""The pydantic types of the numbers, points and ids in users' JSON."""

import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from vwjax.sim.world import MAX_MAGNITUDE


def unwrapped(value: Any) -> Any:
    """Removes the extra list in which agents sometimes wrap a point."""
    is_wrapped = isinstance(value, list) and len(value) == 1 and isinstance(value[0], list)
    return value[0] if is_wrapped else value


def is_nested(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], list)


def padded_id(text: str) -> str:
    """Returns an asset id in its one standard form. VWE-Bench's ids have five digits, and
    spreadsheets strip their leading zeros. An accent is written one way, however a file system
    stored it."""
    text = unicodedata.normalize("NFC", text.strip())
    return text.zfill(5) if text.isdecimal() else text


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _id_as_text(value: object) -> object:
    return str(whole) if type(whole := _whole(value)) is int else value


def _padded(value: object) -> object:
    return [*value, 0, 0, 0][:3] if isinstance(value, list) else value


def _as_range(value: object) -> object:
    return inner if is_nested(inner := unwrapped(value)) else [_padded(inner)] * 2


Number = Annotated[
    float, Field(strict=True, allow_inf_nan=False, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)
]
Count = Annotated[int, Field(strict=True, ge=0, lt=2**31), BeforeValidator(_whole)]
AssetId = Annotated[str, BeforeValidator(_id_as_text), AfterValidator(padded_id)]
Point = Annotated[list[Number], Field(min_length=3, max_length=3)]
Corners = Annotated[list[Point], Field(min_length=2, max_length=2)]
Quaternion = Annotated[list[Number], Field(min_length=4, max_length=4)]  # x, y, z, w
# [rx, ry, rz], or a bare yaw.
Angles = Annotated[
    Point, BeforeValidator(lambda v: _padded(v) if isinstance(v, list) else [0, 0, v])
]
# The least and the greatest value along each axis. A single point stands for both.
Range = Annotated[Corners, BeforeValidator(_as_range)]
