"""A training run's `report.html`: one file that needs no network."""

import base64
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from vwjax.agent.episode import Episode
from vwjax.agent.observers import views_at
from vwjax.agent.settings import EpisodeSettings
from vwjax.render.cameras import VIEWS
from vwjax.reports.curves import draw_curves
from vwjax.reports.html import render_page
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.training import FinishedRun
from vwjax.scoring.faults import describe_faults
from vwjax.utils.files import JsonObject

_SHOWN_WIDTH = 256


def write_report(outcome: FinishedRun, config: TrainConfig, path: Path) -> None:
    pairs = zip(outcome.cold_start_episodes, outcome.final_episodes, strict=True)
    render_page(
        "report.html",
        path,
        summary=outcome.summary,
        config=config,
        curves=_data_url(draw_curves(outcome.records)),
        cases=[
            {"sft": _shown(before, config), "grpo": _shown(after, config)}
            for before, after in pairs
        ],
    )


def _data_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _picture(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(png := io.BytesIO(), "png")
    return _data_url(png)


def _apart(images: np.ndarray, episode: EpisodeSettings) -> list[np.ndarray]:
    """Returns each view, cut out of its mosaic if it was shown in one."""
    columns, rows = episode.grid
    strips = (strip for image in images for strip in np.vsplit(image, rows))
    return [view for strip in strips for view in np.hsplit(strip, columns)]


def _shown(episode: Episode, config: TrainConfig) -> JsonObject:
    width, height = config.episode.size
    size = {"width": _SHOWN_WIDTH, "height": max(1, _SHOWN_WIDTH * height // width)}
    enlarged = config.episode.model_copy(update=size | {"mosaic": False})
    larger = [views_at(replace(episode, settings=enlarged), n) for n in range(len(episode.worlds))]
    turns = [
        {
            "text": observation.text,
            "reply": reply.text,
            "views": [
                (name, _picture(views[VIEWS.index(name)]), _picture(seen))
                for name, seen in zip(
                    enlarged.views, _apart(observation.views, config.episode), strict=False
                )
            ],
        }
        for observation, reply, views in zip(
            episode.observations, episode.replies, larger, strict=False
        )
    ]
    assert episode.verdict is not None
    has_reward = episode.case.route == "verified" or episode.constraints is not None
    unseen = larger[len(turns) :]
    return {
        "request": episode.case.request,
        "system_prompt": episode.system_prompt,
        "reward": episode.reward if has_reward else None,
        "faults": describe_faults(
            episode.case, episode.worlds[0], episode.worlds[-1], episode.verdict
        ),
        "turns": turns,
        "after_last_turn": [
            (name, _picture(view))
            for views in unseen
            for name, view in zip(VIEWS, views, strict=False)
        ],
    }
