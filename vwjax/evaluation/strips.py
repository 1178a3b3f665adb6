"""Pictures of an episode for pages: a row of five views a world, with faults outlined."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import binary_dilation

from vwjax.agent.episode import Episode
from vwjax.agent.observers import staged
from vwjax.agent.views import draw_layers
from vwjax.render.look import Look
from vwjax.verifier.verdict import Height

_SMALL, _LARGE, _QUALITY = (384, 216), (960, 540), 72
_MARK, _OUTLINE = (255, 0, 200), 2


def strip_path(folder: Path, world: int | str) -> Path:
    return folder / "strips" / f"{world}.jpg"


def write_strips(folder: Path, episode: Episode) -> None:
    """The first and last worlds also get a large strip to rate, and a marked one if any of their
    objects is at fault."""
    verdict: Any = episode.verdict
    last = len(episode.worlds) - 1
    new_faults = verdict.illegally_added | verdict.colliding | (verdict.height == Height.FLAGGED)
    for name, turn in (("before", 0), ("after", last)):
        _save(strip_path(folder, name), _drawn(episode, turn, _LARGE).colour)
    for turn, world in enumerate(episode.worlds):
        at_fault = verdict.illegally_removed & (turn == 0) | new_faults & (turn == last)
        ids = np.asarray(world.instance_id)[np.flatnonzero(at_fault)]
        layers = _drawn(episode, turn, _SMALL)
        _save(strip_path(folder, turn), layers.colour)
        if len(ids):
            inside = np.isin(layers.instance, ids)
            outline = binary_dilation(inside, np.ones((1, 3, 3)), _OUTLINE) & ~inside
            _save(
                strip_path(folder, f"{turn}-marked"),
                np.where(outline[..., None], _MARK, layers.colour),
            )


def _drawn(episode: Episode, turn: int, size: tuple[int, int]) -> Any:
    """Draws a turn at a fixed size, whatever the policy saw, so that the pictures do not give the
    policy away."""
    resized = episode.settings.model_copy(
        update={"width": size[0], "height": size[1], "look": Look()}
    )
    case, world, cameras, settings = staged(replace(episode, settings=resized), turn)
    return draw_layers(case, world, settings, cameras)


def _save(path: Path, views: np.ndarray) -> None:
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.hstack(list(views)).astype(np.uint8)).save(path, quality=_QUALITY)
