"""An animation in which the camera circles a world, while its turns are shown in order."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_views
from vwjax.data.case import Case
from vwjax.render.cameras import Cameras, free_camera, turned_camera

FORMATS = {".gif": "GIF", ".webp": "WEBP"}
_FRAMES, _FRAME_MS = 72, 80
_BUILDING_SHARE = 0.7  # of the circle, after which the last world stays
_PALETTE_FRAMES = 6


def turntable(worlds: Sequence[Case], settings: EpisodeSettings, suffix: str) -> bytes:
    """Returns a looping animation of one circle, in the format that a file's `suffix` names."""
    shown = [each for each in worlds if each.objects] or worlds
    boxes = np.stack([each._extent() for each in shown])
    cameras = _circle(np.stack([boxes[:, 0].min(0), boxes[:, 1].max(0)]), settings.size)
    last = len(worlds) - 1
    turns = np.minimum(np.arange(_FRAMES) * last / (_BUILDING_SHARE * _FRAMES), last).astype(int)
    views = [
        draw_views(worlds[turn], worlds[turn].world, camera, settings)[0]
        for turn, camera in zip(turns, cameras, strict=True)
    ]
    frames = list(map(Image.fromarray, views))
    if suffix == ".gif":  # one palette for all, or the colours would flicker
        sample = Image.fromarray(np.vstack(views[:: -_FRAMES // _PALETTE_FRAMES]))
        palette = sample.quantize(method=Image.Quantize.MAXCOVERAGE)
        frames = [each.quantize(palette=palette, dither=Image.Dither.NONE) for each in frames]
    options = {"save_all": True, "append_images": frames[1:], "duration": _FRAME_MS, "loop": 0}
    frames[0].save(file := io.BytesIO(), FORMATS[suffix], **options)
    return file.getvalue()


def _circle(box: np.ndarray, size: tuple[int, int]) -> list[Cameras]:
    """Returns cameras that look at one point from one distance, and show all of a box [2, 3]."""
    fitted = [turned_camera(box, angle, size) for angle in np.arange(_FRAMES) * 360 / _FRAMES]
    eyes, targets = (
        np.concatenate(each) for each in zip(*((c.eye, c.target) for c in fitted), strict=True)
    )
    target, backward = targets.mean(0), eyes - targets
    distance = np.linalg.norm(eyes - target, axis=1).max()
    backward *= distance / np.linalg.norm(backward, axis=1, keepdims=True)
    return [free_camera(target + each, target) for each in backward]
