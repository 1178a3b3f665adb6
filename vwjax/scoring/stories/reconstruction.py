"""Says in words which of a reconstruction's objects were missed, and why."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.observations import number_text
from vwjax.data.traits import traits_of
from vwjax.scoring.blame import in_words
from vwjax.scoring.changes import Changes, turn_between
from vwjax.scoring.stories.precise import change_in_words, place_in_words
from vwjax.verifier.matching import YAW_TOLERANCE
from vwjax.verifier.verdict import Height

_MISSES_SHOWN = 12


def missing_slots(episode: Episode) -> np.ndarray:
    """Returns the slots of the case's hidden world that nothing matched."""
    hidden, verdict = episode.case.hidden, episode.constraints
    assert hidden and verdict and verdict.missing is not None
    asked = len(hidden.objects.active)
    return hidden.world.capacity - asked + np.flatnonzero(verdict.missing[:asked])


def match_lines(episode: Episode) -> Iterator[tuple[str, bool]]:
    """Yields a line with the counts, and one for each thing that cost marks."""
    case, changes = episode.case, Changes.of(episode)
    verdict, hidden = episode.constraints, case.hidden
    assert verdict and hidden
    matched, asked = (int(verdict.aspects[name]) for name in ("matched", "hidden"))
    added = [each.new for each in changes.listed if each.old is None]
    said = f"Of {asked} objects in the pictures, {matched} were matched, with {len(added)} added"
    yield said, matched == asked == len(added)

    spare = [slot for slot in added if slot is not None and verdict.blame["extra"][slot]]
    misses = [_miss(episode, slot, spare) for slot in missing_slots(episode).tolist()]
    yield from ((each, False) for each in misses[:_MISSES_SHOWN])
    if len(misses) > _MISSES_SHOWN:
        yield f"{len(misses) - _MISSES_SHOWN} more were missed", False
    if spare:
        final = changes.after
        extra = [
            {"name": case.catalog.name(int(final.name[slot])), "pos": final.position[slot]}
            for slot in spare
        ]
        yield f"Added, and not in the pictures: {in_words(extra)}", False
    ground = [change_in_words(episode, changes, c) for c in changes.listed if c.old is not None]
    if verdict.aspects["given_and_removed"]:
        yield f"The ground was to stay as it was: {'; '.join(ground[:_MISSES_SHOWN])}", False


def _miss(episode: Episode, slot: int, spare: list[int]) -> str:
    """Describes a missed object. It takes the nearest of its kind out of the `spare` slots."""
    case, final = episode.case, episode.worlds[-1]
    hidden: Any = case.hidden
    physics: Any = episode.verdict
    index, place = slot - hidden.world.capacity, hidden.world.position[slot]
    said = f"The {case.catalog.name(int(hidden.world.name[slot]))} at {place_in_words(place)}"
    entities, gaps = traits_of(case.library).entity, np.linalg.norm(final.position - place, axis=-1)
    known = (each for each in spare if 0 <= final.asset[each] < len(case.library.assets))
    alike = [each for each in known if entities[final.asset[each]] == hidden.objects.entity[index]]
    if not alike:
        return f"{said} is missing"
    spare.remove(nearest := min(alike, key=gaps.__getitem__))
    within, symmetry = hidden.objects.within[index], hidden.objects.symmetry[index]
    turn = turn_between(hidden.objects.yaw[index] * symmetry, final.rotation[nearest, 2] * symmetry)
    turn = abs(float(turn)) / max(symmetry, 1)
    if gaps[nearest] > within:
        why = f"is {number_text(float(gaps[nearest]))} m away, and {within:g} m is allowed"
    elif turn > YAW_TOLERANCE:
        why = f"is turned {turn:.0f}° from it, and {YAW_TOLERANCE:g}° is allowed"
    elif physics.height[nearest] == Height.FLAGGED:
        why = "floats or is off the map"
    else:
        why = "collides" if physics.colliding[nearest] else "is tipped over or resized"
    return f"{said}: the one at {place_in_words(np.asarray(final.position[nearest]))} {why}"
