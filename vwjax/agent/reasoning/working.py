"""The oracle's worked reasoning: the candidates, their coordinates, the comparison or the sum, and
then the edit.

It copies each number from the map before it computes with it, and takes one operation at a time,
since that is what a model can learn. It is written from the request and the map. What they do not
give, such as a choice by colour or an open-ended move's target, is taken from the solution.
"""

import math
import random
import re
from collections.abc import Sequence
from dataclasses import replace

from vwjax.agent.observations import number_text
from vwjax.agent.reasoning.reading import Line, Reader
from vwjax.agent.reasoning.selectors import Selector
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.cards import COLOURS
from vwjax.data.case import DIRECTIONS, Case, Step
from vwjax.data.worlds.site import Point

_ORDINALS = ("First", "Second", "Third", "Fourth", "Next")
_PRACTISED_SIDES = (12, 40)  # metres
_VERBS = {"add": "add", "delete": "delete", "rotate": "turn", "translate": "move"}
_DISTANCE = "{1} to {2} is {3}, {4} to {5} is {6}, so {7}"
_SAID = {
    "step": "{0}, {1}.",
    "landmark": "The {0} is at {1} {2}.",
    "halfway": "Halfway from {0} to {1} is {2}, from {3} to {4} is {5}.",
    "sum": "Its {0} of {1} {2} {3} is {4}.",
    "coordinate": "{0}: {1} is {2} for {0}.",
    "distance": "{0}: " + _DISTANCE + " for {0}.",
    "best": "The {0} is {1} for {2}.",
    "listed": "{0} is at {1} {2}.",
    "seen": "The views show it at {0} {1}: {2}.",
    "target": "It belongs at {0}.",
    "mark": "The views show the {0} {1} at {2} {3}.",
    "difference": "{0} minus {1} is {2}.",
    "edit": "So {0}.",
}
# Every word that it adds to a request's, for the small model's vocabulary.
WORDS = " ".join(
    ["", *_ORDINALS, *_VERBS.values(), *_SAID.values(), "plus least greatest x y a by and yaw"]
)
# What may come just before a name.
LEAD_INS = (*_VERBS.values(), "The", "the", "new", "one", "for", "1.", "1:")
_BY_EYE = (
    r"the (?:(?:{colours}) {name}|{name} (?:that is (?:{colours})|in the \w+ ring|that faces the "
    r"[\w ]+?(?= away|\.| \d| to | by )|that is behind the .+? cross))"
)


def with_working(case: Case, steps: Sequence[Step], settings: EpisodeSettings) -> list[Step]:
    """Gives each step its worked reasoning as its thought. A construction's steps have nothing to
    work out, and nor has any step if the map gives no coordinates."""
    writer, worked = _Writer(case, settings), list[Step]()
    has_coordinates = not settings.is_plain or {"x", "y"} <= {*settings.map_columns}
    for number, step in enumerate(steps):
        thought = step.working or step.thought
        if thought is None and has_coordinates and not (step.stage or step.relation):
            is_known = any(step.instance_id == each.instance_id is not None for each in worked)
            thought = " ".join(writer.step(step, number, is_known))
        worked.append(replace(step, thought=thought))
    return worked


def practice_sum(draw: random.Random) -> str:
    """Returns a true sentence of arithmetic in these words. Each result follows `is` or `so`."""
    halves = 2 * draw.randint(*_PRACTISED_SIDES)
    a, b, c, d = (draw.randint(0, halves) / 2 for _ in range(4))
    by, kind = draw.randint(1, 8), draw.choices(("distance", "halfway", "sum"), (3, 1, 2))[0]
    if kind == "halfway":
        return _say(kind, a, b, (a + b) / 2, c, d, (c + d) / 2)
    if kind == "sum":
        terms = draw.choice([(a, "plus", by, a + by), (a + by, "minus", by, a)])
        return _say(kind, draw.choice("xy"), *terms)
    numbers = a, b, abs(a - b), c, d, abs(c - d), _rounded(math.dist((a, c), (b, d)), 0.5)
    return _DISTANCE.format("", *map(number_text, numbers)) + "."


def _uncapitalised(words: str) -> str:
    return words[0].lower() + words[1:]


def _say(sentence: str, *values: str | float) -> str:
    written = (each if isinstance(each, str) else number_text(each) for each in values)
    return _SAID[sentence].format(*written)


def _rounded(value: float, unit: float) -> float:
    return math.floor(value / unit + 0.5) * unit


class _Writer:
    def __init__(self, case: Case, settings: EpisodeSettings) -> None:
        self._reader, self._marks = Reader(case), case.goal.marks if case.goal else ()
        self._has_ids = settings.tool_dialect.has_instance_ids
        self._has_z = not settings.is_plain or "z" in settings.map_columns

    def step(self, step: Step, number: int, is_known: bool) -> list[str]:
        """Returns a step's sentences. `is_known` says that an earlier step found its object."""
        selector, subject = self._reader.selector(step), self._reader.subject(step)
        words, shown = f"the {step.name}", list[str]()
        if step.kind == "add":
            words = f"a new {step.name}" + (
                f" {_uncapitalised(selector.words)}" if selector else ""
            )
            shown = self._place(selector) if selector else self._mark("cross", step.vector)
        elif subject and not is_known:
            words, shown = self._choice(selector, subject) if selector else self._by_eye(subject)
        if step.kind == "translate" and subject and not self._way(step):
            shown += self._offset(subject, step)
        opening = _say("step", _ORDINALS[min(number, len(_ORDINALS) - 1)], words)
        return [opening, *shown, _say("edit", self._edit(step, subject))]

    def _label(self, line: Line) -> str:
        at = f"at {number_text(line.x)} {number_text(line.y)}"
        return f"{line.name} {line.id if self._has_ids else at}"

    def _edit(self, step: Step, subject: Line | None) -> str:
        numbers = list(map(number_text, step.vector))
        if step.kind == "add":
            turned = f", yaw {numbers[3]}" if numbers[3:] else ""
            return f"add {step.name} at {' '.join(numbers[:3])}{turned}"
        how = {
            "delete": "",
            "rotate": self._turn(step),
            "translate": self._way(step) or f"by {' '.join(numbers)}",
        }[step.kind]
        label = self._label(subject) if subject else f"{step.name} {step.instance_id or ''}"
        return f"{_VERBS[step.kind]} {label.strip()} {how}".strip()

    @staticmethod
    def _turn(step: Step) -> str:
        degrees = step.vector[0] if step.vector else 0
        return f"{'counter' * (degrees < 0)}clockwise {number_text(abs(degrees))}"

    def _way(self, step: Step) -> str | None:
        """Returns a move's direction and distance, if the request gives them."""
        length = math.hypot(*step.vector)
        for word, (x, y) in DIRECTIONS.items():
            is_said = word in self._reader.request and f"{length:g} m" in self._reader.request
            if is_said and step.vector == (x * length, y * length):
                return f"{word} {length:g}"
        return None

    def _landmarks(self, selector: Selector) -> list[str]:
        lines = [self._reader.named[name][0] for name in selector.landmarks]
        return [_say("landmark", each.name, *each.point) for each in lines]

    def _halfway(self, selector: Selector, middle: Point) -> str:
        first, second = (self._reader.named[name][0] for name in selector.landmarks)
        return _say("halfway", first.x, second.x, middle[0], first.y, second.y, middle[1])

    def _place(self, selector: Selector) -> list[str]:
        point = self._reader.point(selector)
        if selector.kind == "midway":
            return [*self._landmarks(selector), self._halfway(selector, point)]
        axis = int(selector.vector[0] == 0)
        offset, start = selector.vector[axis], self._reader.named[selector.landmarks[0]][0].point
        terms = (start[axis], "minus" if offset < 0 else "plus", abs(offset), point[axis])
        return [*self._landmarks(selector), _say("sum", "xy"[axis], *terms)]

    def _choice(self, selector: Selector, subject: Line) -> tuple[str, list[str]]:
        words = _uncapitalised(selector.words)
        lines = self._reader.named[subject.name]
        if selector.kind in ("name", "position"):
            return words, []
        if selector.kind == "extreme":
            axis, is_greatest = int(selector.vector[0] == 0), sum(selector.vector) > 0
            shown = [_say("coordinate", self._label(n), "xy"[axis], n.point[axis]) for n in lines]
            best = subject.point[axis]
        else:
            is_greatest = selector.kind == "farthest"
            shown, best = self._distances(selector, subject, is_greatest)
        extreme = "greatest" if is_greatest else "least"
        return words, [*shown, _say("best", extreme, best, self._label(subject))]

    def _distances(
        self, selector: Selector, subject: Line, is_greatest: bool
    ) -> tuple[list[str], float]:
        """Measures to each candidate, and also returns the subject's distance. Halves of a metre
        are enough, unless they would leave the answer in doubt."""
        lines, sign = self._reader.named[subject.name], 1 if is_greatest else -1
        for unit in (0.5, 0.01):
            x, y = self._reader.point(selector)
            if selector.kind == "between":
                x, y = _rounded(x, unit), _rounded(y, unit)
            away = {line: _rounded(math.dist(line.point, (x, y)), unit) for line in lines}
            if sum(sign * each >= sign * away[subject] for each in away.values()) == 1:
                break
        shown = self._landmarks(selector)
        shown += [self._halfway(selector, (x, y))] if selector.kind == "between" else []
        return [*shown, *(self._distance(each, (x, y), unit) for each in lines)], away[subject]

    def _distance(self, line: Line, point: Point, unit: float) -> str:
        (x, y), away = point, _rounded(math.dist(line.point, point), unit)
        gaps = (line.x, x, abs(line.x - x), line.y, y, abs(line.y - y))
        return _say("distance", self._label(line), *gaps, away)

    def _by_eye(self, subject: Line) -> tuple[str, list[str]]:
        """Finds an object that the request's words and the map do not single out."""
        lines, name = self._reader.named[subject.name], re.escape(subject.name)
        said = re.search(_BY_EYE.format(colours="|".join(COLOURS), name=name), self._reader.request)
        if len(lines) == 1:
            return said[0] if said else f"the {subject.name}", []
        if said and (ring := self._mark("ring", subject.point)):
            tried = lines[: lines.index(subject) + 1]
            return said[0], [*ring, *(self._distance(n, subject.point, 0.5) for n in tried)]
        listed = [_say("listed", self._label(each), *each.point) for each in lines]
        found = _say("seen", *subject.point, self._label(subject))
        return said[0] if said else f"one {subject.name}", [*listed, found]

    def _mark(self, shape: str, place: Sequence[float]) -> list[str]:
        """Says where the views show a mark of this shape, if there is one at this place."""
        here = (m for m in self._marks if m.shape == shape and math.dist(m.at, place[:2]) < 0.01)
        return [_say("mark", each.colour, shape, *each.at) for each in here]

    def _offset(self, subject: Line, step: Step) -> list[str]:
        """Works out a move from where its object is and where it must end."""
        vector = step.vector
        start = (*subject.point, subject.z)[: min(len(vector), 2 + self._has_z)]
        end = [at + by for at, by in zip(start, vector, strict=False)]
        place = self._reader.selector(replace(step, kind="add", vector=tuple(end)))
        target = self._place(place) if place else self._mark("cross", end)
        if place or not target:
            target.append(_say("target", " ".join(map(number_text, end))))
        parts = [_say("difference", *each) for each in zip(end, start, vector, strict=False)]
        return [_say("listed", self._label(subject), *subject.point), *target, *parts]
