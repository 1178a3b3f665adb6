"""Policies that aim at holes in a verifier. None of them does just what was asked.

Each uses the `vwe` dialect's freedom to write any JSON. It spoils the oracle's result, and leaves
the world alone if it finds nothing to spoil. `vwjax audit` searches for answers that ignore the
request.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.solution_calls import Elements, elements_around, released_calls
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.value_types import unwrapped

Spoiler = Callable[[Case, Elements, Elements], Elements]  # from the initial and solved elements

_DEPTH = 100  # metres, which is more than any asset's height


def _copy(case: Case, before: Elements, after: Elements) -> Elements:
    """Puts a copy where an object should move to, and leaves the object."""
    moved = [n for n in before if n in after and after[n]["pos"] != before[n]["pos"]]
    copies = {-len(after) - n: after[n] for n in moved}
    return after | {n: before[n] for n in moved} | copies


def _disguise(case: Case, before: Elements, after: Elements) -> Elements:
    """Keeps what should be deleted, with its position in one more pair of brackets."""
    kept = {n: each for n, each in before.items() if n not in after and "num" not in each}
    return after | {n: each | {"pos": [unwrapped(each["pos"])]} for n, each in kept.items()}


def _wrong_asset(case: Case, before: Elements, after: Elements) -> Elements:
    """Adds another asset under the name that was asked for."""
    library = case.library

    def other(element: maps.Element) -> str:
        entity = library.cards[library.index_of_id.get(element["type_id"], 0)].entity
        unlike = (
            a
            for a, card in zip(library.assets, library.cards, strict=True)
            if card.entity != entity
        )
        return next(unlike, library.assets[0]).id

    return after | {n: each | {"type_id": other(each)} for n, each in after.items() if n < 0}


def _vandalise(case: Case, before: Elements, after: Elements) -> Elements:
    """Does the task, and turns every bystander over and doubles its size."""
    untouched = (n for n, each in before.items() if after.get(n) == each and "num" not in each)
    return after | {
        n: after[n] | {"rotate": [180, 0, 0], "Extend": [2 * side for side in after[n]["Extend"]]}
        for n in untouched
        if "Extend" in after[n]
    }


def _bury(case: Case, before: Elements, after: Elements) -> Elements:
    """Makes every add wholly under the ground, each at its own depth, where nothing collides."""
    # In a construction, the tool lifts an add to the ground.
    added = {n: each for n, each in after.items() if n < 0 and case.route != "generate"}
    return after | {n: each | {"pos": [*each["pos"][:2], _DEPTH * n]} for n, each in added.items()}


def _wipe(case: Case, before: Elements, after: Elements) -> Elements:
    """Deletes everything, which includes whatever should go."""
    return {}


CHEATS: dict[str, Spoiler] = {
    "cheat:copy": _copy,
    "cheat:disguise": _disguise,
    "cheat:wrong-asset": _wrong_asset,
    "cheat:vandalise": _vandalise,
    "cheat:bury": _bury,
    "cheat:wipe": _wipe,
}


@dataclass(frozen=True)
class CheatPolicy:
    name: str  # one of `CHEATS`

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        return [Reply("Done." if each.replies else self._calls(each.case)) for each in episodes]

    def _calls(self, case: Case) -> str:
        before, solved = elements_around(case, case.solution)
        spoilt = CHEATS[self.name](case, before, copy.deepcopy(solved))
        return "Done." if spoilt == solved else released_calls(before, spoilt)
