"""Stored SFT trajectories, with their images as a run's episodes would show them."""

import functools
from dataclasses import dataclass

import numpy as np
from PIL import Image

from vwjax.agent.episode import Observation, Reply
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import mosaic_of
from vwjax.data.datasets.parquet import Trajectories
from vwjax.render.cameras import VIEWS


@dataclass
class Trajectory:
    system_prompt: str
    observations: list[Observation]
    replies: list[Reply]


def read_trajectory(stored: Trajectories, row: int, shown: EpisodeSettings) -> Trajectory:
    system_prompt, turns = stored.read(row)
    observations = [
        Observation(turn.seen, functools.partial(_views, turn.images, shown), turn.images_at)
        for turn in turns
    ]
    return Trajectory(system_prompt, observations, [Reply(turn.reply) for turn in turns])


def _views(images: list[Image.Image], shown: EpisodeSettings) -> np.ndarray:
    size = shown.image_size if shown.mosaic and len(images) == 1 else shown.size
    images = [images[VIEWS.index(v)] for v in shown.views] if len(images) == len(VIEWS) else images
    resized = [np.asarray(image.resize(size, Image.Resampling.BICUBIC)) for image in images]
    views = np.array(resized, np.uint8).reshape(len(images), *size[::-1], 3)
    return mosaic_of(views, shown) if shown.mosaic and len(images) != 1 else views
