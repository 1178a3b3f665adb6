"""Says in words what a hard case asked for, and what fell short of it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.observations import number_text
from vwjax.scoring.blame import blamed_objects, in_words
from vwjax.scoring.changes import turn_between
from vwjax.scoring.stories.precise import place_in_words

_BLAMES = {
    "extra": "Not wanted as it now is",
    "unseated": "Not resting on what it was to be put on",
    "outside": "Not wholly in the yard",
    "unsound": "Collides, floats or is off the plot",
}


def goal_lines(episode: Episode) -> Iterator[tuple[str, bool]]:
    """Yields a line for each part of the goal. Any that is not met makes the score 0."""
    case, verdict = episode.case, episode.constraints
    assert case.goal and verdict and verdict.missing is not None
    goal: Any = case.goal.wanted
    spare = np.flatnonzero(verdict.blame["extra"]).tolist()
    missing = np.flatnonzero(verdict.missing[: len(goal.active)]).tolist()
    yield from ((_miss(episode, row, spare), False) for row in missing)
    left = np.isin(np.arange(len(verdict.blame["extra"])), spare) * 1.0
    unexplained = verdict.replace(blame=verdict.blame | {"extra": left})
    blamed = blamed_objects(case, episode.worlds[-1], unexplained)
    yield from ((f"{_BLAMES[key]}: {in_words(each)}", False) for key, each in blamed.items())
    if not (missing or blamed):
        yield "Every object is where it may be, and none collides or floats", True
    moved, movement = int(verdict.aspects["moved"]), float(verdict.aspects["movement"])
    if np.isfinite(goal.most_movement):
        said = f"Asked to move at most {goal.most_movement:g} m in all: {number_text(movement)} m"
        yield said, movement <= goal.most_movement + episode.settings.strict.allowance
    elif goal.movable.any():
        yield f"Asked to move at most {goal.most_moved} objects: {moved}", moved <= goal.most_moved
    if goal.way.width:
        is_open = bool(verdict.aspects["way_open"])
        yield f"Asked for a way {goal.way.width:g} m wide: {'open' if is_open else 'shut'}", is_open


def _miss(episode: Episode, row: int, spare: list[int]) -> str:
    """Describes an object that the goal lacks. It takes the nearest of that name out of `spare`."""
    assert episode.case.goal is not None
    goal: Any = episode.case.goal.wanted
    final: Any = episode.worlds[-1]
    place, within = goal.position[row], goal.within[row]
    where = f" at {place_in_words(place)}" * bool(np.isfinite(within) or goal.movable[row])
    said = f"The {episode.case.catalog.name(int(goal.name[row]))} that is wanted{where}"
    if not (alike := [slot for slot in spare if final.name[slot] == goal.name[row]]):
        return f"{said} is missing"
    gaps = np.hypot(*(final.position - place)[:, :2].T)
    spare.remove(slot := min(alike, key=gaps.__getitem__))
    repeats, (low, high) = goal.symmetry[row], goal.heights[row]
    turn = abs(turn_between(goal.yaw[row] * repeats, final.rotation[slot, 2] * repeats))
    still = episode.settings.strict.still_length
    if gaps[slot] > within + still:
        why = f"is {number_text(float(gaps[slot]))} m away, and {within:g} m is allowed"
    elif not low - still <= final.position[slot, 2] <= high + still:
        why = "is too low" if final.position[slot, 2] < low else "is too high"
    elif turn > goal.degrees[row] * repeats + still:
        why = f"is turned {turn / repeats:.0f}° from it, and {goal.degrees[row]:g}° is allowed"
    else:
        why = "is tipped over, resized or another asset"
    return f"{said}: the one at {place_in_words(final.position[slot])} {why}"
