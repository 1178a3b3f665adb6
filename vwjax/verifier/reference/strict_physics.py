"""The `strict` rules: collision, support and bounds. Boxes are compared by clipping polygons."""

import math
from dataclasses import dataclass
from itertools import combinations, product

from vwjax.sim.world import Exempt
from vwjax.verifier.reference import shapes
from vwjax.verifier.reference.records import Item, Point
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.verdict import Height

Polygon = list[tuple[float, float]]  # turning from +x toward +y


@dataclass(slots=True)
class _Prism:
    outline: Polygon
    low: Point
    high: Point

    @property
    def volume(self) -> float:
        return _area(self.outline) * (self.high[2] - self.low[2])


def _prism(item: Item, margin: float = 0.0) -> _Prism:
    """Returns the item's box, less `margin` on every side."""
    (width, depth, height), (x, y, z) = item.size, item.position
    rx, ry, rz = (0.0, 0.0, 0.0) if item.scatter else map(math.radians, item.rotation)
    if item.scatter:
        spans = [sorted((0, length)) for length in item.size]
    else:
        spans = [[-width / 2, width / 2], [-depth / 2, depth / 2], [0, height]]
    if rx or ry:
        rolled = [(u, *_turned(v, w, rx)) for u, v, w in product(*spans)]
        pitched = [(*_turned(w, u, ry), v) for u, v, w in rolled]
        ws, us, vs = zip(*pitched, strict=True)
        spans = [[min(values), max(values)] for values in (us, vs, ws)]
    (u0, u1), (v0, v1) = (
        (min(low + margin, (low + high) / 2), max(high - margin, (low + high) / 2))
        for low, high in spans[:2]
    )
    corners = [_turned(u, v, rz) for u, v in ((u0, v0), (u1, v0), (u1, v1), (u0, v1))]
    xs, ys = [x + u for u, _ in corners], [y + v for _, v in corners]
    low, high = z + spans[2][0] + margin, z + spans[2][1] - margin
    return _Prism(list(zip(xs, ys, strict=True)), (min(xs), min(ys), low), (max(xs), max(ys), high))


def _turned(u: float, v: float, angle: float) -> tuple[float, float]:
    return u * math.cos(angle) - v * math.sin(angle), u * math.sin(angle) + v * math.cos(angle)


def _edges(polygon: Polygon) -> list[tuple[tuple[float, float], tuple[float, float]]]:
    return list(zip(polygon, polygon[1:] + polygon[:1], strict=True))


def _area(polygon: Polygon) -> float:
    return sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in _edges(polygon)) / 2


def _clip(polygon: Polygon, window: Polygon) -> Polygon:
    for (x0, y0), (x1, y1) in _edges(window):
        kept = []
        for p, q in _edges(polygon):
            dp, dq = ((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0) for x, y in (p, q))
            if dp >= 0:
                kept.append(p)
            if dp * dq < 0:
                share = dp / (dp - dq)
                kept.append((p[0] + share * (q[0] - p[0]), p[1] + share * (q[1] - p[1])))
        polygon = kept
    return polygon


def _shared_volume(a: _Prism, b: _Prism) -> float:
    height = min(a.high[2], b.high[2]) - max(a.low[2], b.low[2])
    if height <= 0 or min(a.volume, b.volume) < 1e-12:
        return 0.0
    return height * _area(_clip(a.outline, b.outline))


def _aabbs_meet(a: _Prism, b: _Prism) -> bool:
    return (
        a.low[0] < b.high[0] and b.low[0] < a.high[0]
        and a.low[1] < b.high[1] and b.low[1] < a.high[1]
        and a.low[2] < b.high[2] and b.low[2] < a.high[2]
    )  # fmt: skip


def _is_solid(item: Item, box: _Prism, rules: StrictRules) -> bool:
    is_raised = box.high[2] - box.low[2] > rules.flat_height + rules.allowance
    is_landform = item.exempt == Exempt.COLLISION and item.shape is not None and is_raised
    return not item.scatter and (is_landform or not item.exempt & Exempt.COLLISION)


def _collide(a: Item, b: Item, rules: StrictRules) -> bool:
    if a.shape and b.shape:
        boxes = {a: _prism(a), b: _prism(b)}
        meet = _aabbs_meet(*boxes.values()) and _footprints_meet(a, b, boxes, 0)
        return meet and shapes.collide(a, b, rules)
    if (a.exempt | b.exempt) & Exempt.COLLISION:
        return False
    deep = _shared_volume(*(_prism(item, rules.collision_slack / 2) for item in (a, b)))
    first, second = _prism(a), _prism(b)
    limit = (rules.collision_share + rules.allowance) * max(first.volume, second.volume)
    return (
        deep >= rules.collision_volume * (1 - rules.allowance)
        or _shared_volume(first, second) > limit
    )


def colliding(
    final: list[Item], untouched: dict[Item, Item], standing: dict[Item, Item], rules: StrictRules
) -> set[int]:
    solid = {i: box for i in final if _is_solid(i, box := _prism(i), rules)}
    changed = [item for item in solid if item not in untouched]
    pairs = [*combinations(changed, 2), *product(changed, solid.keys() - changed)]
    slots = set()
    for a, b in pairs:
        if _aabbs_meet(solid[a], solid[b]) and _collide(a, b, rules):
            inherited = (
                a in standing and b in standing and _collide(standing[a], standing[b], rules)
            )
            slots |= set() if inherited else {a.slot, b.slot}
    return slots


def _footprints_meet(a: Item, b: Item, boxes: dict[Item, _Prism], allowance: float) -> bool:
    for item, quarter in product((a, b), (0, 90)):
        angle = math.radians((0 if item.scatter else item.rotation[2]) + quarter)
        cos, sin = math.cos(angle), math.sin(angle)
        first, second = ([x * cos + y * sin for x, y in boxes[each].outline] for each in (a, b))
        if min(first) > max(second) + allowance or min(second) > max(first) + allowance:
            return False
    return True


def _support(items: list[Item], rules: StrictRules) -> dict[Item, Height]:
    gap, boxes = rules.support_gap + rules.allowance, {item: _prism(item) for item in items}
    held, airborne = {}, []
    for item, box in boxes.items():
        is_tilted = item.shape and not item.scatter and any(item.rotation[:2])
        if (shapes.Solid(item).lowest if is_tilted else box.low[2]) > gap:
            airborne.append(item)
        elif box.high[2] >= -gap:
            held[item] = Height.GROUND

    def is_held(item: Item) -> bool:
        bottom, top, shaped = boxes[item].low[2], boxes[item].high[2], []
        for other in held:
            if bottom > boxes[other].high[2] + gap or top < boxes[other].low[2]:
                continue
            if other.scatter or other.exempt & Exempt.SUPPORT:
                continue
            if not _footprints_meet(item, other, boxes, rules.allowance):
                continue
            if item.shape and other.shape and not item.scatter:
                shaped.append(other)
            elif boxes[other].low[2] + rules.allowance < bottom:
                return True
        return bool(shaped) and shapes.is_balanced(item, shaped, gap)

    while settled := list(filter(is_held, airborne)):
        held |= dict.fromkeys(settled, Height.SUPPORTED)
        airborne = [item for item in airborne if item not in held]
    return held


def is_buried(item: Item, rules: StrictRules) -> bool:
    box = _prism(item)
    return item.exempt != Exempt.COLLISION and (box.low[2] + box.high[2]) / 2 < -rules.allowance


def _inside(item: Item, bounds: list[Point], rules: StrictRules) -> bool:
    for low, high, at, length in zip(*bounds, item.position, item.size, strict=True):
        low, high = (
            (-rules.reach if math.isinf(low) else low),
            (rules.reach if math.isinf(high) else high),
        )
        ends = (at, at + length) if item.scatter else (at,)
        if min(ends) < low - rules.allowance or max(ends) > high + rules.allowance:
            return False
    return True


def heights(
    initial: list[Item],
    final: list[Item],
    standing: dict[Item, Item],
    bounds: list[Point],
    rules: StrictRules,
) -> tuple[dict[int, Height], set[int]]:
    before, after = _support(initial, rules), _support(final, rules)
    outside = {i.slot for i in final if i not in standing and not _inside(i, bounds, rules)}
    found = {}
    for item in final:
        if item.slot in outside or (item not in standing and is_buried(item, rules)):
            found[item.slot] = Height.FLAGGED
        elif item.exempt & Exempt.SUPPORT:
            found[item.slot] = Height.EXEMPT
        else:
            inherited = item in standing and standing[item] not in before
            found[item.slot] = after.get(item, Height.PREEXISTING if inherited else Height.FLAGGED)
    return found, outside
