"""A training run's `report.html`: one file that needs no network."""

import base64
import io
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from vwjax.agent.episode import Episode
from vwjax.agent.observers import views_at
from vwjax.analysis.scoring import describe_faults
from vwjax.files import write_text
from vwjax.render.cameras import VIEWS
from vwjax.rl.config import TrainConfig
from vwjax.rl.training import Outcome, Record

_CURVES = (
    ("warmup", "loss", "Copy warm-up: loss"),
    ("sft", "loss", "SFT: loss"),
    ("sft", "accuracy", "SFT: fresh episodes predicted exactly"),
    ("grpo", "reward", "GRPO: mean reward of rollouts"),
    ("grpo", "kl", "GRPO: KL from the cold start"),
    ("grpo", "entropy", "GRPO: entropy a token"),
)
_SMOOTHING_STEPS = 10
_SHOWN_WIDTH = 256


def write_report(outcome: Outcome, config: TrainConfig, path: Path) -> None:
    source = (resources.files("vwjax.analysis") / "report.html").read_text("utf-8")
    pairs = zip(outcome.cold_start_episodes, outcome.final_episodes, strict=True)
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        summary=outcome.summary,
        config=config,
        curves=_curves(outcome.records),
        cases=[
            {"sft": _shown(before, config), "grpo": _shown(after, config)}
            for before, after in pairs
        ],
    )
    write_text(path, page)


def _data_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _picture(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(png := io.BytesIO(), "png")
    return _data_url(png)


def _curves(records: list[Record]) -> str:
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    for axes, (stage, key, title) in zip(figure.subplots(2, 3).flat, _CURVES, strict=True):
        shown = [record for record in records if record["stage"] == stage and key in record]
        steps, values = ([record[name] for record in shown] for name in ("step", key))
        ends = range(1, len(values) + 1)
        smooth = [np.mean(values[max(0, end - _SMOOTHING_STEPS) : end]) for end in ends]
        axes.plot(steps, values, color="#b9cde8", linewidth=0.8)
        axes.plot(steps, smooth, color="#27589c")
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("step")
        axes.set_visible(bool(shown))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(png := io.BytesIO(), format="png", dpi=130)
    return _data_url(png)


def _shown(episode: Episode, config: TrainConfig) -> dict[str, Any]:
    width, height = config.episode.size
    size = {"width": _SHOWN_WIDTH, "height": max(1, _SHOWN_WIDTH * height // width)}
    enlarged = config.episode.model_copy(update=size)
    larger = [views_at(replace(episode, settings=enlarged), n) for n in range(len(episode.worlds))]
    turns = [
        {
            "text": observation.text,
            "reply": reply.text,
            "views": zip(
                VIEWS, map(_picture, views), map(_picture, observation.views), strict=False
            ),
        }
        for observation, reply, views in zip(
            episode.observations, episode.replies, larger, strict=False
        )
    ]
    assert episode.verdict is not None
    unseen = larger[len(turns) :]
    return {
        "request": episode.case.request,
        "system_prompt": episode.system_prompt,
        "reward": episode.reward,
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
