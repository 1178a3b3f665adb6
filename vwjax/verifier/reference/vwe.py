"""The `vwe` rules."""

from itertools import combinations

from vwjax.sim.world import Mark
from vwjax.verifier.criteria import Kind
from vwjax.verifier.reference.records import (
    Item,
    Point,
    ReferenceCriterion,
    ReferenceFindings,
    angle_between,
    distance,
)
from vwjax.verifier.rules import VweRules
from vwjax.verifier.verdict import Height
from vwjax.verifier.vwe import constants


def verify(
    initial: list[Item], final: list[Item], criteria: list[ReferenceCriterion], rules: VweRules
) -> ReferenceFindings:
    before, after = _fixed(initial), _fixed(final)
    removed, added = _scope(before, after, criteria) if criteria and rules.check_scope else ([], [])
    return ReferenceFindings(
        passed=[_passes(criterion, before, after) for criterion in criteria],
        illegally_removed={item.slot for item in removed},
        illegally_added={item.slot for item in added},
        colliding=_colliding(after, rules),
        height={item.slot: _height(item, before, after) for item in final},
        out_of_bounds=set(),
    )


def _fixed(items: list[Item]) -> list[Item]:
    return [item for item in items if not item.marks & Mark.NESTED_POS]


def _near(items: list[Item], name: int, place: Point, radius: float) -> list[Item]:
    """Returns the items of a name within `radius` of a place, nearest first and in map order on
    ties."""
    found = [i for i in items if i.name == name and distance(i.position, place) <= radius]
    return sorted(found, key=lambda item: distance(item.position, place))


def _passes(criterion: ReferenceCriterion, before: list[Item], after: list[Item]) -> bool:
    places = [item.position for item in before if item.name == criterion.name]
    if criterion.kind in (Kind.ADD, Kind.MOVE):
        there = _near(after, criterion.name, criterion.target, criterion.tolerance)
        return any(criterion.kind == Kind.MOVE or item.position not in places for item in there)
    nearest = _near(after, criterion.name, criterion.origin, float("inf"))[:1]
    gaps = [distance(item.position, criterion.origin) for item in nearest]
    if criterion.kind == Kind.DELETE:
        return criterion.origin in places and not any(gap < constants.SAME_PLACE for gap in gaps)
    return (
        criterion.kind == Kind.ROTATE
        and any(gap < constants.ROTATION_RADIUS for gap in gaps)
        and bool(nearest[0].marks & Mark.HAS_ROTATE)
        and angle_between(nearest[0].rotation[2], criterion.yaw) <= criterion.tolerance
    )


def _scope(
    before: list[Item], after: list[Item], criteria: list[ReferenceCriterion]
) -> tuple[list[Item], list[Item]]:
    removed, added = [], list(after)
    for item in before:
        if twins := _near(added, item.name, item.position, constants.SAME_PLACE):
            added.remove(twins[0])
        else:
            removed.append(item)
    for kind in (Kind.MOVE, Kind.DELETE, Kind.ADD):
        for criterion in (each for each in criteria if each.kind == kind):
            if kind != Kind.ADD:
                left = _near(removed, criterion.name, criterion.origin, constants.SAME_PLACE)
                removed = [item for item in removed if item not in left[: criterion.count]]
            named = [item for item in added if item.name == criterion.name]
            if kind == Kind.MOVE:
                radius = criterion.tolerance + constants.SAME_PLACE
                named = _near(named, criterion.name, criterion.target, radius) or named
            if kind != Kind.DELETE:
                added = [item for item in added if item not in named[: criterion.count]]
    return removed, added


def _box(position: Point, extend: Point) -> list[tuple[float, float]]:
    (x, y, z), (ex, ey, ez) = position, extend
    return [(x - ex, x + ex), (y - ey, y + ey), (z, z + ez)]


def _colliding(items: list[Item], rules: VweRules) -> set[int]:
    boxes = [
        (item.slot, _box(item.position, [int(length) for length in item.extend]))
        for item in items
        if not item.marks & constants.NEVER_COLLIDES
    ]
    colliding = set()
    for (slot_a, a), (slot_b, b) in combinations(boxes, 2):
        volume = 1.0
        for (low_a, high_a), (low_b, high_b) in zip(a, b, strict=True):
            residual = min(high_a, high_b) - max(low_a, low_b) - rules.collision_slack
            if residual <= 0:
                break
            volume *= residual
        else:
            if volume >= rules.collision_volume:
                colliding |= {slot_a, slot_b}
    return colliding


def _height(item: Item, before: list[Item], after: list[Item]) -> Height:
    z, marks = item.position[2], item.marks
    weightless = marks & (Mark.EFFECT | Mark.FLYING) or (marks & Mark.AQUATIC and z <= 0)
    if marks & Mark.NESTED_POS:
        if weightless:
            return Height.EXEMPT
        if z >= 0:
            return Height.SCATTER_REVIEW if z > 0 else Height.GROUND
        return Height.HIDDEN if z < constants.HIDDEN_BELOW else Height.UNLISTED
    if z < constants.HIDDEN_BELOW:
        return Height.HIDDEN
    if weightless or (marks & Mark.TERRAIN and z == 0):
        return Height.EXEMPT
    if z == 0:
        return Height.GROUND
    twins = [old for old in before if old.name == item.name and old.position == item.position]
    if any(not (old.marks ^ marks) & Mark.SPELLING for old in twins):
        return Height.PREEXISTING
    if marks & (Mark.TERRAIN | Mark.HANGING):
        return Height.EXEMPT
    if z < 0:
        return Height.UNLISTED
    return Height.SUPPORTED if any(_supports(other, item) for other in after) else Height.FLAGGED


def _supports(support: Item, item: Item) -> bool:
    if support.name == item.name or support.extend[2] <= constants.SUPPORT_MIN_HEIGHT:
        return False
    margin = constants.SUPPORT_MARGIN
    spans = zip(
        _box(support.position, support.extend), (margin, margin, 0), item.position, strict=True
    )
    return all(low - below <= at <= high + margin for (low, high), below, at in spans)
