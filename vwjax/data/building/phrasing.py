"""The words of precise edits, and the two styles in which they are asked for."""

from dataclasses import dataclass
from typing import get_args

from vwjax.data.case import EditKind

EDIT_KINDS: tuple[EditKind, ...] = get_args(EditKind)
DIRECTIONS = {"right": (1, 0), "left": (-1, 0), "forward": (0, 1), "back": (0, -1)}
TURNS = {"clockwise": 1, "counterclockwise": -1}
ANGLES = (15, 30, 45, 60, 75, 90, 120, 135, 150)
REFERENTS = (
    *("name", "position", "extreme", "nearest", "farthest", "between", "sight"),
    *("coordinates", "offset", "midway"),  # of an add
)


@dataclass(frozen=True, kw_only=True)
class Style:
    wordings: dict[EditKind, tuple[str, ...]]
    links: tuple[str, ...]  # that join a later step to the one before
    ways: dict[str, str]  # the directions that are not said by their names
    distances: range
    # Whether objects and places are given by their relation to others, or else by coordinates.
    relates: bool


PLAIN = Style(
    wordings={
        "add": ("add a new {name} {where}", "place one {name} {where}", "{where}, put one {name}"),
        "delete": ("delete {it}", "remove {it}", "take {it} away"),
        "rotate": (
            "turn {it} {angle} degrees {turn}",
            "rotate {it} {turn} by {angle} degrees",
            "give {it} a {turn} turn of {angle} degrees",
        ),
        "translate": (
            "move {it} {distance} m {direction}",
            "shift {it} {direction} by {distance} m",
            "push {it} {distance} m {direction}",
        ),
    },
    links=("{}",),
    ways={},
    distances=range(1, 7),
    relates=False,
)
VARIED = Style(
    wordings={
        "add": (
            "add {it} {where}",
            "place {it} {where}",
            "put {it} {where}",
            "{where}, set down {it}",
        ),
        "delete": (
            "delete {it}",
            "remove {it}",
            "take away {it}",
            "get rid of {it}",
            "clear away {it}",
        ),
        "rotate": (
            *PLAIN.wordings["rotate"],
            "seen from above, spin {it} {angle} degrees {turn}",
        ),
        "translate": (
            *PLAIN.wordings["translate"][:2],
            "take {it} and push it {distance} m {direction}",
            "slide {it} exactly {distance} m {direction}",
        ),
    },
    links=("{}", "then {}", "also {}", "after that, {}", "please {}"),
    ways={"left": "to the left", "right": "to the right"},
    distances=range(1, 9),
    relates=True,
)
