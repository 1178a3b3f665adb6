"""Finds the size of map that a request states."""

import re

_LENGTH, _UNIT = r"(\d[\d,]{0,8}(?:\.\d+)?)", r"\s?(km|kilomet(?:re|er)s?|m|met(?:re|er)s?)"
_TWO_SIDES = re.compile(
    rf"{_LENGTH}(?:{_UNIT})?\s?(?:x|\u00d7|by)\s?{_LENGTH}{_UNIT}\b", re.IGNORECASE
)
_ONE_SIDE = re.compile(
    rf"{_LENGTH}{_UNIT} (?:across|wide|square|each way|on a side|a side|map|plot|in x and y)\b",
    re.IGNORECASE,
)


def size_stated(request: str) -> tuple[float, float] | None:
    """Returns the lengths along x and y in metres, from words such as "300 m across" or "200 by 400
    m"."""
    sizes = [
        (_metres(x, own or unit), _metres(y, unit))
        for x, own, y, unit in _TWO_SIDES.findall(request)
    ]
    sizes += [(_metres(*found),) * 2 for found in _ONE_SIDE.findall(request)]
    return max(sizes, key=max, default=None)


def _metres(length: str, unit: str) -> float:
    # A comma before three digits separates thousands, and any other is a decimal mark.
    plain = re.sub(r",(?=\d{3}(?!\d))|,+$", "", length).replace(",", ".")
    is_number = plain.count(".") < 2
    return is_number and float(plain) * (1000 if unit[0] in "kK" else 1)
