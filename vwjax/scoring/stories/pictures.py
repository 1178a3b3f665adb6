"""Pictures of an episode for pages. A strip is a world's five views in a row.

What is about to be moved or deleted is outlined in orange, and what has been added or moved in
blue. Those marks say nothing of the score. A `-marked` strip also has faults, in magenta.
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
from vwjax.render.cameras import VIEWS, fit_cameras
from vwjax.render.look import Look
from vwjax.scoring.changes import Changes
from vwjax.verifier.verdict import Height

Named = Iterator[tuple[str, np.ndarray]]
Marks = dict[tuple[int, int, int], np.ndarray]  # instance ids, by the colour of their outline

GONE, NEW, AT_FAULT = (255, 140, 0), (0, 90, 255), (255, 0, 200)
_SMALL, _LARGE = (384, 216), (960, 540)
_WIDTHS_TO_AN_OUTLINE, _MARGIN_M = 192, 1.5
_MOST_CLOSE_UPS = 8
_FRONT_PREFERENCE = 3  # directions are named as seen from the front


def turn_strips(episode: Episode) -> Named:
    """Yields a strip for each world, which marks what its turn changed."""
    verdict: Any = episode.verdict
    last = len(episode.worlds) - 1
    new_faults = verdict.illegally_added | verdict.colliding | (verdict.height == Height.FLAGGED)
    for turn, world in enumerate(episode.worlds):
        marks = {GONE: _changed(episode, turn, min(turn + 1, last))[0]}
        marks[NEW] = _changed(episode, max(turn - 1, 0), turn)[1]
        layers = _drawn(episode, turn, _SMALL)
        yield str(turn), np.hstack(_outlined(layers, marks))
        at_fault = verdict.illegally_removed & (turn == 0) | new_faults & (turn == last)
        if at_fault.any():
            marks[AT_FAULT] = np.asarray(world.instance_id)[np.flatnonzero(at_fault)]
            yield f"{turn}-marked", np.hstack(_outlined(layers, marks))


def large_strips(episode: Episode) -> Named:
    """Yields the first and last worlds, large enough for a person to rate."""
    gone, new = _changed(episode, 0, last := len(episode.worlds) - 1)
    yield "before", np.hstack(_outlined(_drawn(episode, 0, _LARGE), {GONE: gone}))
    yield "after", np.hstack(_outlined(_drawn(episode, last, _LARGE), {NEW: new}))


def close_ups(episode: Episode) -> Named:
    """Yields a pair of pictures for each place that changed, from the side that shows most."""
    gone, new = _changed(episode, 0, last := len(episode.worlds) - 1)
    for number, (_, box) in enumerate(changed_places(episode), start=1):
        before, after = (_drawn(episode, turn, _SMALL, box) for turn in (0, last))
        shown = np.isin(before.instance, gone).sum((1, 2)) + np.isin(after.instance, new).sum(
            (1, 2)
        )
        view = int(np.argmax(shown * [_FRONT_PREFERENCE, 0, 0, 0, 1]))
        yield f"close-{number}-before-{VIEWS[view]}", _outlined(before, {GONE: gone})[view]
        yield f"close-{number}-after-{VIEWS[view]}", _outlined(after, {NEW: new})[view]


def observed_pictures(episode: Episode, with_views: bool) -> Named:
    """Yields the request's pictures, those that tools gave, and perhaps the views, just as the
    policy saw them."""
    if episode.case.hidden:
        shown = EpisodeSettings(width=_SMALL[0], height=_SMALL[1])
        yield "request", np.hstack(list(pictures_of(episode.case, shown)))
    for turn, seen in enumerate(episode.observations):
        yield from ((f"tool-{turn}-{n}", each) for n, each in enumerate(seen.pictures, start=1))
        if with_views and len(views := seen._read_views()):
            yield f"seen-{turn}", np.hstack(list(views))


def _changes(episode: Episode, first: int, second: int) -> Changes:
    return Changes(episode.worlds[first], episode.worlds[second], episode.settings.strict)


def _changed(episode: Episode, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
    found = _changes(episode, first, second)
    return found.before.instance_id[found.gone], found.after.instance_id[found.new]


def changed_places(episode: Episode) -> list[tuple[str, np.ndarray]]:
    """Returns each changed object's name and a box [2, 3] round it. Many changes share one box."""
    changes, places = _changes(episode, 0, -1), []
    for change in iter(changes.take_any, None):
        ends = ((changes.before, change.subject), (changes.after, change.now))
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


def _outlined(layers: Any, marks: Marks) -> list[np.ndarray]:
    views = list(layers.colour.copy())
    side = 2 * (layers.colour.shape[2] // _WIDTHS_TO_AN_OUTLINE) + 1
    for colour, ids in marks.items():
        for view, inside in zip(views, np.isin(layers.instance, ids), strict=True):
            # Only the rows near a marked object are searched, since a view may be large.
            if len(rows := np.flatnonzero(inside.any(1))):
                band = np.s_[max(rows[0] - side, 0) : rows[-1] + side]
                view[band][maximum_filter(inside[band], side) & ~inside[band]] = colour
    return views
