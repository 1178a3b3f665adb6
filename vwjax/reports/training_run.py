"""A training run's `report.html`: one file that needs no network. It is made from the run's folder
alone, so it can be made while the run goes on."""

import time
from pathlib import Path

import numpy as np

from vwjax.reports.curves import draw_curves
from vwjax.reports.episodes import EpisodeView, data_url
from vwjax.reports.html import render_page
from vwjax.rl.run.folder import EPISODES, ROLLOUTS, stored_config
from vwjax.rl.run.upgrades import upgraded_scores, upgraded_summary
from vwjax.scoring.summary import OF_CONSTRAINTS
from vwjax.utils.files import JsonObject
from vwjax.utils.records import read_lines, read_model
from vwjax.verifier.rules import changes_in_words

TITLE = "vwjax training run"
_REFRESH_S, _WORK_PER_REFRESH = 60, 50
_STEPS_SHOWN = 8


class LiveReport:
    """Keeps a run's own report up to date, at a small share of the run's time."""

    def __init__(self, run: Path) -> None:
        self._run, self._due = run, 0.0

    def refresh(self) -> None:
        if not self._due:  # the first step may have spent minutes compiling
            self._due = time.monotonic() + _REFRESH_S / 4
        if (start := time.monotonic()) >= self._due:
            self.write()
            self._due = start + max(_REFRESH_S, _WORK_PER_REFRESH * (time.monotonic() - start))

    def write(self) -> None:
        write_report(self._run, self._run / "report.html")


def write_report(run: Path, path: Path) -> None:
    config, log = stored_config(run), run / "metrics.jsonl"
    # The last line may be half written.
    records = list(read_lines(log, dict, on_error=lambda _: None)) if log.exists() else []
    last = records[-1] if records else {}
    summary = run / "summary.json"
    has_ended = (last.get("stage"), last.get("of")) == ("eval", "grpo") and summary.exists()
    steps = sum(record["stage"] == "grpo" for record in records)
    render_page(
        "report.html",
        path,
        config=config,
        summary=upgraded_summary(read_model(summary, JsonObject)) if has_ended else None,
        tested=[upgraded_scores(record) for record in records if record["stage"] == "eval"],
        latest=next((each for each in reversed(records) if "step" in each), None),
        changes=changes_in_words(config.episode.strict.changes()),
        of_constraints=OF_CONSTRAINTS,
        curves=data_url(draw_curves(records).getvalue(), ".png"),
        rollouts=_rollouts(run, steps),
        cases=_test_cases(run) if has_ended else [],
    )


def _numbered(folder: Path, prefix: str) -> dict[int, Path]:
    found = {path.name.removeprefix(f"{prefix}-"): path for path in folder.glob(f"{prefix}-*")}
    return dict(sorted((int(key), path) for key, path in found.items() if key.isdecimal()))


def _rollouts(run: Path, steps_taken: int) -> JsonObject:
    """Returns kept groups by step, from steps that are spread over the run. The latest is first."""
    kept = {n: path for n, path in _numbered(run / ROLLOUTS, "step").items() if n <= steps_taken}
    places = np.linspace(len(kept) - 1, 0, min(len(kept), _STEPS_SHOWN)).round().astype(int)
    shown = {
        step: [
            [EpisodeView.read(each) for each in _numbered(group, "rollout").values()]
            for group in _numbered(kept[step], "group").values()
        ]
        for step in np.array(list(kept), int)[places].tolist()
    }
    return {"shown": shown, "kept": len(kept)}


def _test_cases(run: Path) -> list[dict[str, EpisodeView]]:
    before, after = (_numbered(run / EPISODES / stage, "case") for stage in ("sft", "grpo"))
    return [
        {"sft": EpisodeView.read(before[number]), "grpo": EpisodeView.read(folder)}
        for number, folder in after.items()
        if number in before
    ]
