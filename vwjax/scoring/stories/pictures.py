"""Pictures of an episode for pages. A strip is a world's five views in a row.

Outlines are clear pictures of their own, which a page lays over the plain one. In `NAME-outlines`,
what is about to be moved or deleted is orange, and what has been added or moved is blue. Those say
nothing of the score. `NAME-faults` has what cost marks, in magenta.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter

from vwjax.agent.episode import Episode
from vwjax.agent.observers import staged
from vwjax.agent.request_pictures import pictures_of
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_layers
from vwjax.render.cameras import VIEWS, fit_cameras, only_views
from vwjax.render.look import Look
from vwjax.scoring.blame import blamed_slots
from vwjax.scoring.changes import Changes
from vwjax.scoring.stories.reconstruction import missing_slots
from vwjax.verifier.verdict import Height

Named = Iterator[tuple[str, np.ndarray]]  # each is RGB, or RGBA if it is of outlines
Marks = dict[tuple[int, int, int], np.ndarray]  # instance ids, by the colour of their outline

OUTLINES, FAULTS = "-outlines", "-faults"
GONE, NEW, AT_FAULT = (255, 140, 0), (0, 90, 255), (255, 0, 200)
_SMALL, _MEDIUM, _LARGE = (384, 216), (640, 360), (960, 540)
_WIDTHS_TO_AN_OUTLINE, _MARGIN_M = 384, 1.5
_MOST_CLOSE_UPS = 8
_FRONT_PREFERENCE = 3  # directions are named as seen from the front


def turn_strips(episode: Episode) -> Named:
    """Yields a strip for each world, with outlines of what its turn changed and of any faults."""
    verdict: Any = episode.verdict
    last = len(episode.worlds) - 1
    new_faults = verdict.illegally_added | verdict.colliding | (verdict.height == Height.FLAGGED)
    if episode.constraints:
        for slots in blamed_slots(episode.case, episode.constraints).values():
            new_faults[slots] = True
    for turn, world in enumerate(episode.worlds):
        marks = {GONE: _changed(episode, turn, min(turn + 1, last))[0]}
        marks[NEW] = _changed(episode, max(turn - 1, 0), turn)[1]
        yield from _layered(str(turn), layers := _drawn(episode, turn, _SMALL), marks)
        at_fault = verdict.illegally_removed & (turn == 0) | new_faults & (turn == last)
        ids = np.asarray(world.instance_id)[np.flatnonzero(at_fault)]
        yield from _outlines(f"{turn}{FAULTS}", layers.instance, {AT_FAULT: ids})


def large_strips(episode: Episode) -> Named:
    """Yields the first and last worlds, large enough for a person to rate."""
    gone, new = _changed(episode, 0, last := len(episode.worlds) - 1)
    yield from _layered("before", _drawn(episode, 0, _LARGE), {GONE: gone})
    yield from _layered("after", _drawn(episode, last, _LARGE), {NEW: new})


def close_ups(episode: Episode) -> Named:
    """Yields a pair of pictures for each place that changed, from the side that shows most."""
    changes, last = Changes.of(episode), len(episode.worlds) - 1
    gone, new = _changed(episode, 0, last)
    ids = changes.before.instance_id[changes.gone], changes.after.instance_id[changes.new]
    for number, (_, box) in enumerate(changed_places(episode), start=1):
        before, after = (_drawn(episode, turn, _SMALL, box) for turn in (0, last))
        shown = np.isin(before.instance, ids[0]) | np.isin(after.instance, ids[1])
        view = int(np.argmax(shown.sum((1, 2)) * [_FRONT_PREFERENCE, 0, 0, 0, 1]))
        one = np.s_[view : view + 1]
        yield from _layered(f"close-{number}-before-{VIEWS[view]}", before, {GONE: gone}, one)
        yield from _layered(f"close-{number}-after-{VIEWS[view]}", after, {NEW: new}, one)


def request_pictures(episode: Episode) -> Named:
    """Yields each picture of a request. A reconstruction's have outlines of what was missed."""
    case, settings = episode.case, EpisodeSettings(width=_MEDIUM[0], height=_MEDIUM[1])
    if case.goal and case.goal.has_pictures:
        shown = pictures_of(case, settings)[::4]  # the front and the top
        yield from ((f"request-{n}", each) for n, each in enumerate(shown, start=1))
    if not (hidden := case.hidden):
        return
    cameras = only_views(case.cameras(_MEDIUM), hidden.views)
    layers = draw_layers(case, hidden.world, settings, cameras)
    missed = {AT_FAULT: np.asarray(hidden.world.instance_id)[missing_slots(episode)]}
    for view in range(len(hidden.views)):
        yield f"request-{view + 1}", np.asarray(layers.colour[view])
        yield from _outlines(
            f"request-{view + 1}{FAULTS}", layers.instance[view : view + 1], missed
        )


def observed_pictures(episode: Episode, with_views: bool) -> Named:
    """Yields the pictures that tools gave, and perhaps the views, just as the policy saw them."""
    for turn, seen in enumerate(episode.observations):
        yield from ((f"tool-{turn}-{n}", each) for n, each in enumerate(seen.pictures, start=1))
        if with_views and len(views := seen._read_views()):
            yield f"seen-{turn}", np.hstack(list(views))


def _changed(episode: Episode, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ids to outline in two worlds. Where most of a world is new, outlines would only
    hide it."""
    found = Changes.of(episode, first, second)
    is_built = found.new.sum() > max(_MOST_CLOSE_UPS, found.after.active.sum() / 2)
    return found.before.instance_id[found.gone], found.after.instance_id[found.new & ~is_built]


def changed_places(episode: Episode) -> list[tuple[str, np.ndarray]]:
    """Returns each changed object's name and a box [2, 3] around it. Many changes share one box."""
    changes, places = Changes.of(episode), []
    for change in changes.listed:
        ends = ((changes.before, change.old), (changes.after, change.new))
        slots = [(world, slot) for world, slot in ends if slot is not None]
        name = episode.case.catalog.name(int(slots[0][0].name[slots[0][1]]))
        places.append((name, _around([_box(*each) for each in slots])))
    if len(places) > _MOST_CLOSE_UPS:
        return [(f"{len(places)} changes", _around([box for _, box in places]))]
    return places


def _box(world: Any, slot: int) -> np.ndarray:
    position, size = world.position[slot].astype(float), world.size[slot].astype(float)
    if world.scatter[slot]:
        return np.sort([position, position + size], axis=0)
    reach = (np.hypot(*size[:2]) / 2 + _MARGIN_M) * np.array([1, 1, 0])
    return np.stack([position - reach, position + reach + (0, 0, size[2])])


def _around(boxes: list[np.ndarray]) -> np.ndarray:
    return np.stack([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])


def _drawn(
    episode: Episode, turn: int, size: tuple[int, int], box: np.ndarray | None = None
) -> Any:
    """Draws a turn at a fixed size, whatever the policy saw, so that the pictures do not give the
    policy away."""
    resized = episode.settings.model_copy(
        update={"width": size[0], "height": size[1], "look": Look()}
    )
    case, world, cameras, settings = staged(replace(episode, settings=resized), turn)
    return draw_layers(
        case, world, settings, cameras if box is None else fit_cameras(box[0], box[1], size)
    )


def _layered(name: str, layers: Any, marks: Marks, views: slice = np.s_[:]) -> Named:
    yield name, np.hstack(layers.colour[views])
    yield from _outlines(f"{name}{OUTLINES}", layers.instance[views], marks)


def _outlines(name: str, instances: Any, marks: Marks) -> Named:
    """Yields the outlines of views [V, H, W] of instance ids as one row, if there are any."""
    views = np.zeros((*instances.shape, 4), np.uint8)
    side = 2 * (instances.shape[2] // _WIDTHS_TO_AN_OUTLINE) + 1
    is_drawn = False
    for colour, ids in marks.items():
        for view, inside in zip(views, np.isin(instances, ids), strict=True):
            # Only the rows near a marked object are searched, since a view may be large.
            if len(rows := np.flatnonzero(inside.any(1))):
                band, is_drawn = np.s_[max(rows[0] - side, 0) : rows[-1] + side], True
                view[band][maximum_filter(inside[band], side) & ~inside[band]] = (*colour, 255)
    if is_drawn:
        yield name, np.hstack(list(views))
