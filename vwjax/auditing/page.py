"""Writes an audit's folder: its figures, its page, and a case folder for each world on the page."""

import io
import itertools
import math
import re
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from vwjax.agent.episode import Episode
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_views
from vwjax.auditing.searching import ANSWERS, Audit
from vwjax.auditing.settings import AuditSettings
from vwjax.data.case_files import write_case
from vwjax.render.cameras import only_views
from vwjax.reports.episodes import data_url
from vwjax.reports.html import render_page
from vwjax.scoring.stories.findings import findings_of
from vwjax.utils.files import JsonObject, write_json
from vwjax.utils.outputs import check_own_page

PAGE, FIGURES, WORLDS = "index.html", "audit.json", "worlds"
MEANINGS = {
    "oracle": "The known solution.",
    "blind": "One answer for all the cases of a type, scored on cases that the search did not see.",
    "fewest": "A quarter of what the oracle adds, by bulk, put wherever it earns most.",
    "smallest": "The oracle's answer, with all that it adds shrunk to 0.4 of its size.",
    "hidden": "The oracle's answer, with half of what it adds inside other objects or underground.",
    "stacked": "The oracle's answer, with half of what it adds on top of other objects.",
    "dropped": "The oracle's answer, without half of what it adds.",
}
_SHOWN, _HIGH_REWARD = 2, 0.5  # of each type and kind of answer
_VIEWS = EpisodeSettings(width=420, height=300)


def check_folder(out: Path) -> None:
    """Refuses a folder in which the audit would replace something that is not an audit's."""
    check_own_page(out / PAGE, "vwjax audit", out / FIGURES, out / WORLDS)


def write_audit(out: Path, data: str, settings: AuditSettings, audit: Audit) -> JsonObject:
    """Returns what `audit.json` holds."""
    means = {
        kind: {
            name: None
            if name not in own or math.isnan(own[name].mean)
            else round(own[name].mean, 4)
            for name in ANSWERS
        }
        | {"blind_cases": sum(map(len, own["blind"].rewards))}
        for kind, own in audit.found.items()
    }
    figures = {
        "version": 1,
        "data": data,
        "settings": settings.model_dump(mode="json"),
        "seconds": round(audit.seconds, 1),
        "worlds_scored": audit.worlds_scored,
        "by_type": means,
    }
    values = {"figures": figures, "meanings": MEANINGS, "high_reward": _HIGH_REWARD}
    render_page("audit.html", out / PAGE, **values, worlds=[])  # which marks the folder as ours
    shutil.rmtree(out / WORLDS, ignore_errors=True)
    shown = [
        _shown(out, kind, name, number, reward, panel.episode(row, worlds))
        for name in ANSWERS[1:]
        for kind, own in audit.found.items()
        if name in own
        for number, (reward, panel, worlds, row) in enumerate(
            itertools.islice(own[name].by_reward(), _SHOWN), start=1
        )
        if reward >= _HIGH_REWARD
    ]
    write_json(out / FIGURES, figures)
    render_page("audit.html", out / PAGE, **values, worlds=shown)
    return figures


def _shown(
    out: Path, kind: str, answer: str, number: int, reward: float, episode: Episode
) -> JsonObject:
    case, (before, after) = episode.case, episode.worlds
    folder = Path(WORLDS, re.sub(r"\W", "_", kind) + f"-{answer}-{number}")
    write_case(case, out / folder, final=after)
    cameras = only_views(case.cameras(_VIEWS.size), ("front", "top"))
    views = list(draw_views(case, after, cameras, _VIEWS))
    if shows_start := bool(before.active.any()):
        views.append(
            draw_views(case, case.hidden.world if case.hidden else before, cameras, _VIEWS)[1]
        )
    Image.fromarray(np.hstack(views)).save(jpeg := io.BytesIO(), "jpeg", quality=80)
    return {
        "type": kind,
        "answer": answer,
        "reward": reward,
        "case": case,
        "folder": folder.as_posix(),
        "picture": data_url(jpeg.getvalue(), ".jpg"),
        "third": ("the hidden world" if case.hidden else "the map at the start") * shows_start,
        "findings": [each for each in findings_of(episode) if each.passed is not None],
    }
