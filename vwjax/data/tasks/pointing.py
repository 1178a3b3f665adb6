"""Edits whose objects and places are picked by what the views show.

Twins have one map and one request, and differ in the marks on the ground and in which way objects
face.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from vwjax.data.case import DIRECTIONS
from vwjax.data.hard.puzzle import (
    NOTHING_ELSE,
    Brief,
    HardType,
    Piece,
    Puzzle,
    clearing,
    found,
    square,
)
from vwjax.data.hard.trials import Sight
from vwjax.data.worlds.site import Thing
from vwjax.data.worlds.wardrobe import is_procedural
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.words import a, sentence
from vwjax.render.ground_marks import PAINTS, GroundMark, MarkColour

_WORDS = {
    "delete": {
        "taught": ["delete {it}", "remove {it}", "take away {it}"],
        "held_out": ["take {it} away"],
    },
    "turn": {
        "taught": ["turn {it} {how}", "rotate {it} {how}", "turn {it} by {how}"],
        "held_out": ["rotate {it} by {how}"],
    },
    "move": {
        "taught": ["move {it} {how}", "shift {it} {how}", "please move {it} {how}"],
        "held_out": ["please shift {it} {how}"],
    },
    "face": {"taught": ["turn {it} {how}", "rotate {it} {how}"], "held_out": ["swing {it} {how}"]},
    "add": {
        "taught": ["add {it} at {how}", "put {it} at {how}", "put {it} on {how}"],
        "held_out": ["add {it} on {how}"],
    },
}
# A pack's meshes may face any way, so only these procedural kinds are known to face +x.
_FACING_X = ("cow", "sheep", "horse", "camel", "tractor", "truck", "locomotive", "cannon")
_SEATS = ("bench", "sofa", "chair")
_RING_GAP, _CROSS = 0.35, 0.55  # metres around an object, and along each arm
_LEAST_PIXELS, _LEAST_PIXELS_FOR_A_FRONT = 12, 90
_TWINS = range(2)


@dataclass
class _Choice:
    """How a step picks one of several namesakes. Each list has an entry for each twin."""

    words: str
    namesakes: list[list[Thing]]
    subjects: list[int]
    marks: list[list[GroundMark]] = field(default_factory=lambda: [[], []])


class _Writer:
    """Writes the steps of a pair of twins, one after another."""

    def __init__(self, brief: Brief) -> None:
        self.brief, self.draw, side = brief, brief.draw, brief.count(7, 10, 13, 17, 19)
        self.site, self.within = square(side), brief.at_level(1, 1, 0.5, 0.2, 0.2)
        goal = brief.turned(from_level=5)
        self.puzzles = [Puzzle("", side, [], goal) for _ in _TWINS]
        self.phrases, self.faced = list[str](), [list[Thing]() for _ in _TWINS]
        self._colours = {s: self.draw.sample(list(PAINTS), len(PAINTS)) for s in ("ring", "cross")}

    def ring(self) -> _Choice:
        model = self.brief.picker.pick(0.8, 1.4, tallest=1.6)
        reach = round(model.radius + _RING_GAP, 2)
        things = [
            model.at(*self._reserved(2 * reach)) for _ in range(self.brief.count(4, 4, 3, 3, 3))
        ]
        subjects = self.draw.sample(range(len(things)), 2)
        colours = [self._colour("ring") for _ in range(1 + (self.brief.level > 1))]
        marks = [
            [
                GroundMark(
                    shape="ring", colour=c, at=(things[n].x, things[n].y), reach=(reach, reach)
                )
                for c, n in zip(colours, order, strict=False)
            ]
            for order in (subjects, subjects[::-1])
        ]
        return _Choice(f"the {model.name} in the {colours[0]} ring", [things] * 2, subjects, marks)

    def behind(self) -> _Choice:
        anchor, model = (
            self.brief.picker.pick(0.9, 1.5),
            self.brief.picker.pick(0.7, 1.2, tallest=2),
        )
        anchor, things = self._around(anchor, model)
        subjects, colour = self.draw.sample(range(len(things)), 2), self._colour("cross")
        marks = []
        for thing in (things[number] for number in subjects):
            viewer = found(self._free(model.at(2 * anchor.x - thing.x, 2 * anchor.y - thing.y)))
            marks.append([GroundMark(shape="cross", colour=colour, at=(viewer.x, viewer.y))])
        words = f"the {model.name} that is behind the {anchor.name} as seen from the {colour} cross"
        return _Choice(words, [things] * 2, subjects, marks)

    def facing(self) -> _Choice | None:
        picker = self.brief.picker
        if not (model := picker.find(1.8, 2.4, self._has_front, _FACING_X + _SEATS)):
            return None
        anchor, things = self._around(picker.pick(0.7, 1.1, tallest=2.5), model)
        subjects, front = self.draw.sample(range(len(things)), 2), self._front(model) or 0

        def turned(thing: Thing, is_subject: bool) -> Thing:
            toward = math.degrees(math.atan2(anchor.y - thing.y, anchor.x - thing.x)) - front
            away = 0 if is_subject else self.draw.choice((90, 180, 180, 270))
            return replace(thing, yaw=round(toward + away) % 360)

        namesakes = [[turned(t, n == own) for n, t in enumerate(things)] for own in subjects]
        self._note_fronts(namesakes)
        return _Choice(f"the {model.name} that faces the {anchor.name}", namesakes, subjects)

    def edit(self, referent: str, choice: _Choice, action: str) -> None:
        subjects = [choice.namesakes[twin][choice.subjects[twin]] for twin in _TWINS]
        ends: list[Thing | None] = [None, None]
        freedom, how = dict[str, float](), ""
        if action == "turn":
            turn, degrees = self.draw.choice(("clockwise", "counterclockwise")), 90
            ends = [
                replace(s, yaw=(s.yaw + degrees * (turn == "clockwise" or -1)) % 360)
                for s in subjects
            ]
            freedom, how = {"degrees": 5}, f"{degrees} degrees {turn}"
        elif action == "shift":
            way, (dx, dy) = self.draw.choice(list(DIRECTIONS.items()))
            if not all(self.site.holds(t.at(t.x + dx, t.y + dy)) for t in choice.namesakes[0]):
                raise UnmetError  # or the room would give the subject away
            ends, freedom, how = (
                [s.at(s.x + dx, s.y + dy) for s in subjects],
                {"within": 0.25},
                f"1 m {way}",
            )
        elif action == "move":
            where, places = self._cross(2 * subjects[0].radius)
            ends = [s.at(*place) for s, place in zip(subjects, places, strict=True)]
            freedom, how = {"within": self.within}, f"to {where}"
        for puzzle, own, subject, end, marks in zip(
            self.puzzles, choice.namesakes, subjects, ends, choice.marks, strict=True
        ):
            puzzle.pieces += [
                Piece(t, end, freedom) if t is subject else Piece.still(t) for t in own
            ]
            puzzle.marks += marks
            puzzle.referents += [referent] + ["cross"] * (action == "move")
        verb = "move" if action == "shift" else action
        self.phrases.append(self.brief.say(verb, _WORDS, it=choice.words, how=how))

    def add(self) -> None:
        model = self.brief.picker.pick(0.6, 1.2, tallest=2)
        where, places = self._cross(2 * model.radius)
        for puzzle, place in zip(self.puzzles, places, strict=True):
            puzzle.pieces.append(
                Piece(None, model.at(*place), {"within": self.within, "symmetry": 0})
            )
            puzzle.referents.append("cross")
        self.phrases.append(self.brief.say("add", _WORDS, it=a(model.name), how=where))

    def herd(self, count: int) -> bool:
        """Writes steps that need the exact heading of ringed objects, if any asset has a front."""
        picker = self.brief.picker
        if not (model := picker.find(1.8, 2.2, self._has_front, _FACING_X)):
            return False
        reach = round(model.radius + _RING_GAP / 2, 2)
        things = [model.at(*self._reserved(2 * reach)) for _ in range(count)]
        for number, thing in enumerate(things):
            colour = self._colour("ring")
            ring = GroundMark(
                shape="ring", colour=colour, at=(thing.x, thing.y), reach=(reach,) * 2
            )
            step = self._turn_to_face if number % 2 else self._add_ahead
            self._note_fronts(
                [[each] for each in step(thing, f"the {model.name} in the {colour} ring")]
            )
            for puzzle in self.puzzles:
                puzzle.marks.append(ring)
                puzzle.referents += ["ring", "facing"]
        return True

    def _turn_to_face(self, thing: Thing, words: str) -> list[Thing]:
        """Writes a turn toward a cross, and returns the object as it starts in each twin."""
        where, places = self._cross(0)
        starts, degrees = [], self.brief.count(0, 0, 0, 5, 3)
        for puzzle, (x, y) in zip(self.puzzles, places, strict=True):
            toward = round(math.degrees(math.atan2(y - thing.y, x - thing.x)))
            starts.append(replace(thing, yaw=(toward + self.draw.randrange(30, 330)) % 360))
            end = replace(thing, yaw=toward % 360)
            puzzle.pieces.append(Piece(starts[-1], end, {"degrees": degrees}))
        how = f"to face {where}, within {degrees} degrees"
        self.phrases.append(self.brief.say("face", _WORDS, it=words, how=how))
        return starts

    def _add_ahead(self, thing: Thing, words: str) -> list[Thing]:
        """Writes an add in front of an object, and returns that object as it is in each twin."""
        item, metres, starts = (
            self.brief.picker.pick(0.6, 0.9, tallest=1.5),
            self.draw.choice((4, 5)),
            [],
        )
        for puzzle in self.puzzles:
            for yaw in self.draw.sample(range(360), 60):
                ahead = metres * np.array([math.cos(turn := math.radians(yaw)), math.sin(turn)])
                if self.site.fits(
                    placed := item.at(*np.add(ahead, (thing.x, thing.y)).round(2).tolist())
                ):
                    break
            else:
                raise UnmetError
            self.site.reserve(placed)
            starts.append(replace(thing, yaw=yaw))
            free = {"within": self.within, "symmetry": 0}
            puzzle.pieces += [Piece.still(starts[-1]), Piece(None, placed, free)]
        how = f"the spot {metres} m straight ahead of the middle of {words}"
        self.phrases.append(self.brief.say("add", _WORDS, it=a(item.name), how=how))
        return starts

    def _note_fronts(self, things: list[list[Thing]]) -> None:
        self.faced = [old + new for old, new in zip(self.faced, things, strict=True)]

    def _cross(self, room: float) -> tuple[str, list[tuple[float, float]]]:
        """Paints a cross at another place in each twin, and returns its words and places."""
        places = [self._reserved(max(room, 2 * _CROSS)) for _ in _TWINS]
        if math.dist(*places) <= 2 * self.within:
            raise UnmetError
        colour = self._colour("cross")
        for puzzle, place in zip(self.puzzles, places, strict=True):
            puzzle.marks.append(GroundMark(shape="cross", colour=colour, at=place))
        return f"the {colour} cross", places

    def _colour(self, shape: str) -> MarkColour:
        if not self._colours[shape]:
            raise UnmetError
        return self._colours[shape].pop()

    def _reserved(self, side: float) -> tuple[float, float]:
        x, y = clearing(self.site, side, self.draw, self.brief.at_level(0.5, 0.5, 0.1, 0.1, 0.1))
        self.site.reserve(Thing("", None, x, y, (side, side, 0)))
        return x, y

    def _free(self, thing: Thing) -> Thing | None:
        return thing if self.site.holds(thing) else None

    def _around(self, anchor: Thing, model: Thing) -> tuple[Thing, list[Thing]]:
        """Stands three of a model evenly around an anchor, with room for each to turn."""
        away = anchor.radius + model.radius + 0.4
        anchor, first = anchor.at(*self._reserved(2 * away + model.radius)), self.draw.uniform(0, 7)
        angles = first + np.arange(3) * 2 * np.pi / 3
        places = np.stack([np.cos(angles), np.sin(angles)], -1) * away + (anchor.x, anchor.y)
        things = [model.at(*each) for each in places.round(1).tolist()]
        for thing in things:
            self.site.reserve(found(self._free(replace(thing, size=(1.7 * thing.radius,) * 3))))
        for puzzle in self.puzzles:
            puzzle.pieces.append(Piece.still(anchor))
        return anchor, things

    def _has_front(self, thing: Thing) -> bool:
        return self._front(thing) is not None

    def _front(self, thing: Thing) -> float | None:
        """Returns the direction that an unturned object faces, if it is known. A seat faces away
        from its backrest."""
        assert thing.asset is not None
        if self.brief.picker.entity(thing) not in _SEATS:
            return 0 if is_procedural(thing.asset) else None
        points = np.outer(np.linspace(-0.5, 0.5, 32), (0, thing.size[1]))
        tops = self.brief.picker.forms.spans_at(thing, points)[1].max(-1).clip(0) / thing.size[2]
        lean = tops[:12].max() - tops[-12:].max()
        return None if abs(lean) < 0.25 else math.copysign(90, lean)


def draft(brief: Brief) -> list[Puzzle]:
    writer, draw, level = _Writer(brief), brief.draw, brief.level
    referents = [
        ["ring"],
        [draw.choice(("ring", "behind", "facing"))],
        draw.sample(("behind", "facing", "ring"), 2),
        ["facing", "behind", "ring"],
        ["facing", "behind", "ring"],
    ][level - 1]
    ways = {"facing": writer.facing, "behind": writer.behind, "ring": writer.ring}
    chosen = []
    for referent in (each for each in ways if each in referents):  # largest first
        choice = ways[referent]()
        chosen.append((referent, choice) if choice else ("behind", writer.behind()))
    has_herd = level > 3 and writer.herd(brief.count(0, 0, 0, 2, 4))
    actions = ["delete", "turn", "shift"] if level == 1 else ["move", "move", "delete", "turn"]
    for number, (referent, choice) in enumerate(draw.sample(chosen, len(chosen))):
        action = draw.choice(actions[2 * (has_herd and number > 1) :])  # paint has six colours
        writer.edit(referent, choice, action if number or level == 1 else "move")
    for _ in range(brief.count(0, 0, 1, 1, 1 + (not has_herd))):
        writer.add()
    others = brief.bystanders(writer.site, brief.count(0, 2, 2, 3, 4))
    notes = [
        f"A place counts as reached within {writer.within:g} m." * (level > 1),
        "The map gives no yaw." * any(writer.faced),
        NOTHING_ELSE,
    ]
    for twin, puzzle in enumerate(writer.puzzles):
        puzzle.text = " ".join([*map(sentence, writer.phrases), *filter(None, notes)])
        puzzle.pieces, puzzle.hides_yaw = puzzle.pieces + others, any(writer.faced)
        sight = Sight(puzzle, brief.picker.library, brief.view_size)
        own = Sight(replace(puzzle, goal={}), brief.picker.library, brief.view_size)
        pixels = own.pixels(puzzle.start)
        is_small = any(pixels[thing] < _LEAST_PIXELS_FOR_A_FRONT for thing in writer.faced[twin])
        if is_small or min(pixels.values()) < _LEAST_PIXELS or not sight.shows_marks():
            raise UnmetError
    return writer.puzzles


HARD_TYPE = HardType(draft, has_twins=True, is_plain_at_level_1=True, fine_from_level=5)
