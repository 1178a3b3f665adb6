"""A drafted hard case: each object as it starts and as the oracle leaves it, and the request."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from vwjax.data.hard.stock import Picker
from vwjax.data.queries import RECONSTRUCTION_SIZE, SIGHT_SIZE
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.wording import Wording
from vwjax.render.ground_marks import GroundMark
from vwjax.utils.files import JsonObject
from vwjax.verifier.rules import StrictRules

SOUND = (
    f"Nothing may cut over {StrictRules.collision_depth:g} m into another object or the ground, "
    f"be over {StrictRules.support_gap:g} m above what holds it up, or be off the plot."
)
FINE_SIZE = (512, 320)
_BYSTANDING_KINDS = 3
NOTHING_ELSE = "Change nothing else."
ON_THE_GROUND: JsonObject = {"heights": [-StrictRules.collision_depth, StrictRules.support_gap]}


@dataclass(frozen=True, eq=False)
class Piece:
    """One object of a puzzle. It has no `start` if it is added, and no `end` if it is deleted."""

    start: Thing | None
    end: Thing | None
    freedom: JsonObject = field(default_factory=dict)  # the keys of its element in the goal
    aim: Thing | None = None  # that element, if it is not `end`
    on: "Piece | None" = None

    @classmethod
    def still(cls, thing: Thing) -> "Piece":
        return cls(thing, thing)


@dataclass
class Puzzle:
    text: str
    side: int
    pieces: list[Piece]  # twins list theirs in the same order
    goal: JsonObject = field(default_factory=dict)  # its keys besides the objects and marks
    marks: list[GroundMark] = field(default_factory=list)
    referents: list[str] = field(default_factory=list)
    hides_yaw: bool = False
    # Other answers, each as the pieces that end elsewhere. The verifier must agree with both lists.
    right: list[dict[Piece, Thing | None]] = field(default_factory=list)
    wrong: list[dict[Piece, Thing | None]] = field(default_factory=list)

    def answer(self, changes: dict[Piece, Thing | None] | None = None) -> list[Thing]:
        """Returns the objects that the oracle leaves, with any changes."""
        return list(filter(None, ((changes or {}).get(each, each.end) for each in self.pieces)))

    @property
    def start(self) -> list[Thing]:
        return [each.start for each in self.pieces if each.start]


@dataclass(frozen=True)
class Brief:
    """What a type is given to draft from."""

    level: int
    picker: Picker
    draw: random.Random
    say: Wording
    view_size: tuple[int, int]
    # After many failures it is false, and a draft may then do without what a pack may lack.
    is_demanding: bool

    def at_level(self, *values: float) -> float:
        """Returns this level's value, of five."""
        return values[self.level - 1]

    def count(self, *values: int) -> int:
        return values[self.level - 1]

    def turned(self, from_level: int) -> JsonObject:
        """Returns the goal's key that gives the request one picture, from a corner of the plot, if
        this level has it. Places must then be worked out from its perspective."""
        degrees = self.draw.randint(25, 65) + self.draw.randrange(0, 360, 90)
        return {"turned": degrees} if self.level >= from_level else {}

    def stand(self, site: Site, thing: Thing, step: float = 0.5) -> Thing:
        """Puts an object on free ground, turned by a number of right angles."""
        turned = replace(thing, yaw=self.draw.randrange(0, 360, 90))
        return site.put(found(site.spot(turned, self.draw, step=step)))

    def bystanders(self, site: Site, count: int) -> list[Piece]:
        """Adds objects that have no part in the request, as far as there is room."""
        models = [
            self.picker.find(0.7, 1.6, tallest=2.5) for _ in range(min(count, _BYSTANDING_KINDS))
        ]
        spots = (site.spot(each, self.draw, step=0.5) for each in (models * count)[:count] if each)
        return [Piece.still(site.put(each)) for each in spots if each]


@dataclass(frozen=True)
class HardType:
    """A type of query in the hard split."""

    # Drafts one puzzle, or twins. It raises `UnmetError` if its draws lead nowhere.
    draft: Callable[[Brief], Sequence[Puzzle]]
    has_twins: bool = False
    is_plain_at_level_1: bool = False  # the views of `vwjax train` then show the answer
    fine_from_level: int = 6  # from which its answer needs views of twice the usual size

    def view_size(self, level: int) -> tuple[int, int]:
        """Returns the smallest views that show the answer at a level."""
        if level >= self.fine_from_level:
            return FINE_SIZE
        return SIGHT_SIZE if level == 1 and self.is_plain_at_level_1 else RECONSTRUCTION_SIZE


def found(thing: Thing | None) -> Thing:
    if thing is None:
        raise UnmetError
    return thing


def square(side: float) -> Site:
    return Site(((0, 0), (side, side)))


def clearing(site: Site, side: float, draw: random.Random, step: float) -> tuple[float, float]:
    """Returns the middle of a square of free ground."""
    spot = found(site.spot(Thing("", None, 0, 0, (side, side, 0)), draw, step=step))
    return spot.x, spot.y


def sized(thing: Thing) -> str:
    """Names an object with its size, as the map would give it."""
    return f"{thing.name} ({'x'.join(f'{side:g}' for side in thing.size)})"
