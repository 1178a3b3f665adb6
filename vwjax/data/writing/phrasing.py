"""The words of precise edits, and the styles in which they are asked for."""

from dataclasses import dataclass, replace

from vwjax.data.case import EditKind

TURNS = {"clockwise": 1, "counterclockwise": -1}
ANGLES = (15, 30, 45, 60, 75, 90, 120, 135, 150)
REFERENTS = (
    *("name", "position", "extreme", "nearest", "farthest", "between", "sight"),
    *("coordinates", "offset", "midway"),  # of an add
    *("ring", "cross", "facing", "behind"),  # of pointing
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
            "set down {it} {where}",
        ),
        "delete": (
            "delete {it}",
            "remove {it}",
            "take away {it}",
            "get rid of {it}",
            "clear {it} from the scene",
            "take {it} off the map",
        ),
        "rotate": (*PLAIN.wordings["rotate"], "spin {it} {angle} degrees {turn}, seen from above"),
        "translate": (
            *PLAIN.wordings["translate"][:2],
            "take {it} and push it {distance} m {direction}",
            "slide {it} exactly {distance} m {direction}",
        ),
    },
    links=("{}", "then {}", "also, {}", "after that, {}", "please {}"),
    ways={"left": "to the left", "right": "to the right"},
    distances=range(1, 9),
    relates=True,
)
# For the splits that are not trained on: the same words, in other sentences.
HELD_OUT = replace(
    VARIED,
    wordings={
        "add": ("add {it} to the scene {where}", "set {it} down {where}"),
        "delete": ("delete {it} from the scene", "remove {it} from the map"),
        "rotate": ("rotate {it} {angle} degrees {turn}", "turn {it} {turn} by {angle} degrees"),
        "translate": (
            "shift {it} {distance} m {direction}",
            "move {it} {direction} by {distance} m",
        ),
    },
)
# For new training worlds. A small model that has seen the parts of a request in one order only
# learns their positions and not their meaning. None of these is a held-out sentence.
_MORE = {
    "add": (
        "{where}, put {it}",
        "put {it} on the ground {where}",
        "place {it} so that it stands {where}",
        "bring in {it} and leave it {where}",
        "I want {it} standing {where}",
    ),
    "delete": ("take {it} away", "{it} has to go"),
    "rotate": (
        "{it} needs a {turn} turn of {angle} degrees",
        "turn {it} by {angle} degrees {turn}",
    ),
    "translate": (
        "{it} should stand {distance} m further {direction}",
        "push {it} {direction} a distance of {distance} m",
    ),
}
WIDER = replace(VARIED, wordings={k: (*own, *_MORE[k]) for k, own in VARIED.wordings.items()})
