"""Finds what changed between two worlds, and which change was an attempt at which criterion."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.verifier.criteria import Kind
from vwjax.verifier.rules import StrictRules


def turn_between(start: Any, end: Any) -> Any:
    """Returns the shorter turn in degrees, which is positive if it is clockwise."""
    return (end - start + 180) % 360 - 180


@dataclass(frozen=True)
class Change:
    """One object that was added, deleted, or moved, turned or resized."""

    old: int | None = None  # its slot in the first world, unless it was added
    new: int | None = None  # its slot in the second world, unless it was deleted


class Changes:
    """The changes between two worlds on the host.

    With `by_id`, an object is followed by its instance id. Otherwise objects are matched by name
    and pose, and where that is ambiguous, as any `criteria` suggest.

    Attributes:
        listed: Every change.
        gone: A mask [N] of the first world's objects that are no longer as they were.
        new: A mask [N] of the second world's objects that were added or changed.
        origin: For each slot [N] of the second world, its object's slot in the first, or -1.
    """

    def __init__(
        self, before: Any, after: Any, rules: StrictRules, by_id: bool, criteria: Any = None
    ) -> None:
        self.before, self.after, self._rules, self._criteria = before, after, rules, criteria
        alike = (before.name[:, None] == after.name) & before.active[:, None] & after.active
        alike &= before.instance_id[:, None] == after.instance_id if by_id else True
        self.origin = np.full(len(after.active), -1)
        self._is_free = np.array(before.active)

        olds, news = np.nonzero(alike)
        is_same = self._in_one_pose(olds, news)
        self._pair(olds[is_same], news[is_same])
        self.gone, self.new = self._is_free.copy(), after.active & (self.origin < 0)

        olds, news = (each[self.gone[olds] & self.new[news]] for each in (olds, news))
        ranks = self._ranks(olds, news) if not by_id else np.zeros(len(olds))
        order = np.argsort(ranks, kind="stable")[: np.isfinite(ranks).sum()]
        self._pair(olds[order], news[order])
        became = {int(self.origin[slot]): slot for slot in np.flatnonzero(self.new).tolist()}
        self.listed = [
            Change(slot, became.get(slot)) for slot in np.flatnonzero(self.gone).tolist()
        ]
        added = np.flatnonzero(self.new & (self.origin < 0)).tolist()
        self.listed += [Change(None, slot) for slot in added]

    @classmethod
    def of(cls, episode: Episode, first: int = 0, second: int = -1) -> "Changes":
        """Returns the changes between two of an episode's worlds."""
        worlds, settings = (episode.worlds[first], episode.worlds[second]), episode.settings
        by_id = settings.tool_dialect.has_instance_ids
        return cls(*worlds, settings.strict, by_id, episode.case.criteria)

    def subjects(self, index: int) -> list[int]:
        """Returns the first world's slots that a criterion may mean, with changed ones first."""
        criteria, before = self._criteria, self.before
        gaps = np.linalg.norm(before.position - criteria.origin[index], axis=-1)
        is_meant = before.active & (before.name == criteria.name[index])
        slots = np.flatnonzero(is_meant & (gaps <= self._rules.subject_radius))
        return sorted(slots.tolist(), key=lambda slot: (not self.gone[slot], gaps[slot]))

    def attempts(self, passed: Any) -> list[list[Change]]:
        """Returns the changes that belong to each criterion. An added object belongs to only one,
        and criteria that `passed` [K] choose first."""
        criteria, found, taken = self._criteria, {}, set[Change]()
        for index in np.lexsort((criteria.kind != Kind.ADD, ~passed)).tolist():
            kind, count = criteria.kind[index], max(int(criteria.count[index]), 1)
            place = (criteria.origin if kind == Kind.ROTATE else criteria.target)[index]
            namesakes = [c for c in self._nearest(criteria.name[index], place) if c not in taken]
            added = [each for each in namesakes if each.old is None]
            if kind == Kind.UNKNOWN:
                own = []
            elif kind == Kind.ADD:  # an object that was moved there may have passed for it
                own = (namesakes if passed[index] else added)[:count]
            else:
                subjects = self.subjects(index)[:count]
                own = [each for each in self.listed if each.old in subjects]
                if kind != Kind.DELETE and own and own[0].new is None:  # it may have been put back
                    own += added[:1]
            found[index] = own
            taken.update(each for each in own if kind == Kind.ADD or each.old is None)
        return [found[index] for index in range(len(found))]

    def _nearest(self, name: int, place: np.ndarray) -> list[Change]:
        """Returns the changes that leave an object of this name, the nearest to a place first."""
        gaps = np.linalg.norm(self.after.position - place, axis=-1)
        own = {c: gaps[c.new] for c in self.listed if c.new is not None}
        return sorted((c for c in own if self.after.name[c.new] == name), key=own.__getitem__)

    def _in_one_pose(self, olds: np.ndarray, news: np.ndarray) -> np.ndarray:
        rules, is_same = self._rules, np.ones(len(olds), bool)
        for field in ("position", "size", "rotation"):
            left = np.flatnonzero(is_same)
            gap = getattr(self.before, field)[olds[left]] - getattr(self.after, field)[news[left]]
            is_angle = field == "rotation"
            limit = (rules.still_angle if is_angle else rules.still_length) + rules.allowance
            is_same[left] = (np.abs(turn_between(0, gap) if is_angle else gap) <= limit).all(-1)
        return is_same

    def _ranks(self, olds: np.ndarray, news: np.ndarray) -> np.ndarray:
        """Ranks pairs of namesakes by how likely they are one object, the likeliest lowest."""
        ends = self.after.position[news]
        ranks = np.linalg.norm(self.before.position[olds] - ends, axis=-1).astype(float)
        has_moved, criteria = ranks > self._rules.still_length, self._criteria
        for index, kind in enumerate(() if criteria is None else criteria.kind):
            misses = np.linalg.norm(ends - criteria.target[index], axis=-1)
            if kind == Kind.MOVE:
                is_own = np.isin(olds, self.subjects(index)) & has_moved
                ranks[is_own] = np.minimum(ranks, misses)[is_own]
            elif kind == Kind.ADD:
                is_own = (self.after.name[news] == criteria.name[index]) & has_moved
                ranks[is_own & (misses <= criteria.tolerance[index])] = np.inf
        return ranks

    def _pair(self, olds: np.ndarray, news: np.ndarray) -> None:
        """Takes each pair in turn, if neither of its objects has been taken."""
        for old, new in zip(olds.tolist(), news.tolist(), strict=True):
            if self._is_free[old] and self.origin[new] < 0:
                self._is_free[old], self.origin[new] = False, old
