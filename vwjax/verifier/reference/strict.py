"""The `strict` rules: pairing, criteria and scope."""

from collections import defaultdict

from vwjax.sim.world import NO_ASSET
from vwjax.verifier.criteria import Kind
from vwjax.verifier.reference import strict_physics
from vwjax.verifier.reference.records import (
    Item,
    Point,
    ReferenceCriterion,
    ReferenceFindings,
    angle_between,
    distance,
)
from vwjax.verifier.rules import StrictRules

Pairs = dict[Item, Item]  # a final object, and the initial one that it was
Claimant = tuple[
    ReferenceCriterion, bool
]  # and whether it claims a right result or just an attempt


def verify(
    initial: list[Item],
    final: list[Item],
    bounds: list[Point],
    criteria: list[ReferenceCriterion],
    rules: StrictRules,
) -> ReferenceFindings:
    untouched = _pair(initial, final, {}, rules, turned=False)
    standing = _pair(initial, final, untouched, rules, turned=True)
    passed, removed, added = _Intent(initial, final, dict(untouched), criteria, rules).decide()
    scoped = bool(criteria) and rules.check_scope
    heights, outside = strict_physics.heights(initial, final, standing, bounds, rules)
    return ReferenceFindings(
        passed=passed,
        illegally_removed={item.slot for item in removed if scoped},
        illegally_added={item.slot for item in added if scoped},
        colliding=strict_physics.colliding(final, untouched, standing, rules),
        height=heights,
        out_of_bounds=outside,
    )


def _same_asset(a: int, b: int) -> bool:
    return a == b or NO_ASSET in (a, b)


def _still(a: Point, b: Point, rules: StrictRules) -> bool:
    return distance(a, b) <= rules.still_length + rules.allowance


def _unturned(a: Item, b: Item, axis: int, rules: StrictRules) -> bool:
    return angle_between(a.rotation[axis], b.rotation[axis]) <= rules.still_angle + rules.allowance


def _same_body(a: Item, b: Item, rules: StrictRules) -> bool:
    return (
        (a.name, a.scatter) == (b.name, b.scatter)
        and _same_asset(a.asset, b.asset)
        and _still(a.size, b.size, rules)
        and all(_unturned(a, b, axis, rules) for axis in (0, 1))
    )


def _pair(
    initial: list[Item], final: list[Item], known: Pairs, rules: StrictRules, turned: bool
) -> Pairs:
    pairs, by_name = dict(known), defaultdict(list)
    for new in final:
        by_name[new.name].append(new)
    paired = set(known.values())
    for old in (item for item in initial if item not in paired):
        for new in by_name[old.name]:
            in_place = new not in pairs and _still(old.position, new.position, rules)
            if (
                in_place
                and _same_body(old, new, rules)
                and (turned or _unturned(old, new, 2, rules))
            ):
                pairs[new] = old
                break
    return pairs


class _Intent:
    def __init__(
        self,
        initial: list[Item],
        final: list[Item],
        pairs: Pairs,
        criteria: list[ReferenceCriterion],
        rules: StrictRules,
    ) -> None:
        self.initial, self.final, self.pairs, self.criteria, self.rules = (
            initial,
            final,
            pairs,
            criteria,
            rules,
        )
        self.carriers = {
            c: [other for other in criteria if self._rides(c, other)] for c in criteria
        }
        self.subjects: dict[ReferenceCriterion, list[Item]] = {c: [] for c in criteria}
        for criterion in criteria:
            if (
                criterion.kind in (Kind.DELETE, Kind.MOVE, Kind.ROTATE)
                and not self.carriers[criterion]
            ):
                self._find_subjects(criterion)
        self.licensed = {c: [item for item in final if self._licenses(c, item)] for c in criteria}
        self.right = {c: [i for i in self.licensed[c] if self._satisfies(c, i)] for c in criteria}
        self.owners: dict[Item, Claimant] = {}

    def decide(self) -> tuple[list[bool], list[Item], list[Item]]:
        while successors := self._successors():
            for item in successors:
                del self.pairs[item]
        changes = [c for c in self.criteria if c.kind in (Kind.MOVE, Kind.ROTATE) and self._left(c)]
        for group in (changes, [c for c in self.criteria if c.kind == Kind.ADD]):
            for rightly in (True, False):
                for criterion in group:
                    for _ in range(
                        min(criterion.count - len(self._claimed(criterion)), len(self.final))
                    ):
                        self._claim((criterion, rightly), set())
        accounted = set(self.pairs.values()).union(
            *(self.subjects[c] for c in self.criteria if c.kind == Kind.DELETE or self._claimed(c))
        )
        return (
            [self._passes(criterion) for criterion in self.criteria],
            [item for item in self.initial if item not in accounted],
            [item for item in self.final if item not in self.pairs and item not in self.owners],
        )

    def _close(self, a: Point, b: Point) -> bool:
        return distance(a, b) <= self.rules.subject_radius + self.rules.allowance

    def _namesakes(self, criterion: ReferenceCriterion) -> list[Item]:
        return [item for item in self.initial if item.name == criterion.name and not item.scatter]

    def _at_origin(self, criterion: ReferenceCriterion) -> list[Item]:
        return [i for i in self._namesakes(criterion) if self._close(i.position, criterion.origin)]

    def _rides(self, rotation: ReferenceCriterion, other: ReferenceCriterion) -> bool:
        if rotation.kind != Kind.ROTATE or other.name != rotation.name:
            return False
        if other.kind == Kind.MOVE and self._close(rotation.origin, other.origin):
            return True
        arrives = other.kind in (Kind.MOVE, Kind.ADD) and self._close(rotation.origin, other.target)
        return arrives and not self._at_origin(rotation)

    def _find_subjects(self, criterion: ReferenceCriterion) -> None:
        taken = {item for items in self.subjects.values() for item in items}
        gaps = {
            i: distance(i.position, criterion.origin)
            for i in self._at_origin(criterion)
            if i not in taken
        }
        while gaps and len(self.subjects[criterion]) < criterion.count:
            nearest = [i for i in gaps if gaps[i] <= min(gaps.values()) + self.rules.still_length]
            chosen = min(nearest, key=lambda item: item in self.pairs.values())
            self.subjects[criterion].append(chosen)
            del gaps[chosen]

    def _left(self, criterion: ReferenceCriterion) -> list[Item]:
        return [item for item in self.subjects[criterion] if item not in self.pairs.values()]

    def _licenses(self, criterion: ReferenceCriterion, item: Item) -> bool:
        if item.name != criterion.name or item.scatter:
            return False
        if criterion.kind == Kind.ADD:
            known = {criterion.asset, *(old.asset for old in self._namesakes(criterion))} - {
                NO_ASSET
            }
            return not known or any(_same_asset(item.asset, asset) for asset in known)
        for subject in self.subjects[criterion]:
            if criterion.kind == Kind.DELETE or not _same_body(subject, item, self.rules):
                return False
            if criterion.kind == Kind.ROTATE:
                return _still(subject.position, item.position, self.rules)
            ridden = any(criterion in carriers for carriers in self.carriers.values())
            return ridden or _unturned(subject, item, 2, self.rules)
        return False

    def _satisfies(self, criterion: ReferenceCriterion, item: Item) -> bool:
        limit = criterion.tolerance + self.rules.allowance
        if criterion.kind == Kind.ROTATE:
            return angle_between(item.rotation[2], criterion.yaw) <= limit
        stayed = any(
            _still(s.position, item.position, self.rules) for s in self.subjects[criterion]
        )
        if stayed or not distance(item.position, criterion.target) <= limit:
            return False
        longest, asked, slack = max(map(abs, item.size)), criterion.length, self.rules.allowance
        is_resized = 2 * longest < asked - slack or longest > 2 * asked + slack
        if criterion.kind == Kind.ADD and asked > 0 and is_resized:
            return False
        too_low = item.position[2] < criterion.target[2] - self.rules.allowance
        may_sink = criterion.kind != Kind.ADD and not too_low
        return may_sink or not strict_physics.is_buried(item, self.rules)

    def _successors(self) -> set[Item]:
        served = {c for c in self.criteria if any(item not in self.pairs for item in self.right[c])}
        found: set[Item] = set()
        for criterion in (c for c in self.criteria if c not in served):
            if criterion.kind == Kind.ADD:
                leaving = [c for c in served if c.kind == Kind.MOVE]
            else:
                leaving = (
                    self.criteria if criterion.kind == Kind.MOVE and self._left(criterion) else []
                )
            subjects = [item for other in leaving for item in self.subjects[other]]
            found.update(item for item in self.right[criterion] if self.pairs[item] in subjects)
        return found

    def _claimed(self, criterion: ReferenceCriterion) -> list[Item]:
        return [item for item, (owner, _) in self.owners.items() if owner is criterion]

    def _claim(self, claimant: Claimant, asked: set[Claimant]) -> bool:
        """Takes the nearest free object, or one whose owner can find another."""
        criterion, rightly = claimant
        asked.add(claimant)
        options = [
            i for i in (self.right if rightly else self.licensed)[criterion] if i not in self.pairs
        ]
        place = criterion.target if rightly else criterion.origin
        for item in sorted(options, key=lambda i: (i in self.owners, distance(i.position, place))):
            owner = self.owners.get(item)
            if owner is None or (owner not in asked and self._claim(owner, asked)):
                self.owners[item] = claimant
                return True
        return False

    def _passes(self, criterion: ReferenceCriterion) -> bool:
        if criterion.kind == Kind.DELETE:
            return len(self._left(criterion)) == criterion.count
        if criterion.kind != Kind.ROTATE:
            return list(self.owners.values()).count((criterion, True)) == criterion.count
        for carrier in self.carriers[criterion] or [criterion]:
            unchanged = [new for new, old in self.pairs.items() if old in self.subjects[carrier]]
            if any(self._satisfies(criterion, item) for item in self._claimed(carrier) + unchanged):
                return True
        return False
