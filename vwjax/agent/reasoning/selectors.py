"""Reads selectors: phrases such as `nearest oak to well`, which pick out an object or a place.

The grammar also takes the wording of precise edits, so a selector may be copied from a request.
"""

import functools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from vwjax.data.case import DIRECTIONS
from vwjax.data.worlds.site import Point

# Each letter of a name is replaced by this, so that the patterns are the same for every world.
_MASK = "\ue001"
_WAYS = DIRECTIONS | {
    "leftmost": (-1, 0),
    "rightmost": (1, 0),
    "frontmost": (0, 1),
    "rearmost": (0, -1),
    "in front": (0, 1),
    "behind": (0, -1),
}
_NUMBER = r"-?\d{1,6}(?:\.\d{1,6})?"
_PARTS = {
    **{key: f"(?P<{key}>{_MASK}+)" for key in ("name", "first", "second")},
    **{key: f"(?P<{key}>{_NUMBER})" for key in ("x", "y", "metres")},
    "the": "(?:the )?",
    "near": "(?:nearest|closest)",
    "far": "(?:farthest|furthest)",
    "centre": "(?:the cent(?:re|er)s? of )?",
}
# Longer phrases come first, since they contain the shorter ones.
_OBJECTS = (
    ("between", "{the}{name} between {the}{first} and {the}{second}"),
    ("nearest", "{the}{name} {near}(?: to)? {the}{first}"),
    ("nearest", "{the}{near} {name} to {the}{first}"),
    ("farthest", "{the}{name} {far} from {the}{first}"),
    ("farthest", "{the}{far} {name} from {the}{first}"),
    ("extreme", "{the}(?P<way>leftmost|rightmost|frontmost|rearmost) {name}"),
    ("extreme", r"{the}{name} {far} (?:to the )?(?P<way>left|right|forward|back)\b"),
    ("position", "{the}{name} at (?:x )?{x},? (?:y )?{y}"),
    ("name", "{the}{name}"),
)
_PLACES = (
    ("midway", "(?:midway|halfway) between {centre}{the}{first} and {the}{second}"),
    (
        "offset",
        "{metres} ?m (?:to the )?(?P<way>left|right|forward|back|in front|behind)(?: of| from)? "
        "{centre}{the}{first}",
    ),
)
_PATTERNS = {
    is_place: [(kind, re.compile(text.format(**_PARTS), re.IGNORECASE)) for kind, text in table]
    for is_place, table in ((False, _OBJECTS), (True, _PLACES))
}


@dataclass(frozen=True)
class Selector:
    """A phrase that has been read. `kind` is one of a precise edit's referents."""

    kind: str
    words: str  # as they were written
    name: str | None  # of the objects to choose among; a place has none
    landmarks: tuple[str, ...]
    vector: Point  # a direction, coordinates, or an offset from the landmark


def read_selector(text: str, names: Collection[str], is_place: bool) -> Selector | None:
    """Reads a text that is one selector about objects of these names, or returns None."""
    text = " ".join(text.split())
    return next((each for each in selectors_in(text, names, is_place) if each.words == text), None)


def selectors_in(text: str, names: Collection[str], is_place: bool) -> Iterator[Selector]:
    """Yields the selectors in a text, the most specific first."""
    masked, lowered, named = text.replace(_MASK, " "), text.lower(), dict[tuple[int, int], str]()
    present = (name for name in names if name and name.lower() in lowered)
    for name in sorted(present, key=lambda each: (-len(each), each not in text, each)):
        for found in _whole_words(name).finditer(masked):
            named[found.span()] = name
            masked = masked[: found.start()] + _MASK * len(found[0]) + masked[found.end() :]
    for kind, pattern in _PATTERNS[is_place]:
        for found in pattern.finditer(masked):
            parts = found.groupdict()
            said = {k: named.get(found.span(k)) for k in ("name", "first", "second") if k in parts}
            if None not in said.values():
                words, chosen = text[found.start() : found.end()], said.pop("name", None)
                yield Selector(kind, words, chosen, tuple(filter(None, said.values())), _of(parts))


def _of(parts: dict[str, str]) -> Point:
    if "way" not in parts:
        return float(parts.get("x", 0)), float(parts.get("y", 0))
    (x, y), metres = _WAYS[parts["way"].lower()], float(parts.get("metres", 1))
    return metres * x, metres * y


@functools.lru_cache(maxsize=4096)
def _whole_words(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(name)}(?!\w)", re.IGNORECASE)
