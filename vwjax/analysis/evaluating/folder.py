"""An evaluation's folder: its settings, its summary, and a result folder for each episode."""

import functools
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel

from vwjax.agent.episode import Episode
from vwjax.agent.policies.hosted import tokens_used
from vwjax.agent.released.results import write_episode
from vwjax.agent.transcript import turns_of
from vwjax.analysis.evaluating.settings import EvalConfig
from vwjax.analysis.evaluating.strips import write_strips
from vwjax.analysis.scoring import describe_faults
from vwjax.errors import InputError, located
from vwjax.evaluation.result import Result
from vwjax.files import read_json, write_json
from vwjax.records import read_model
from vwjax.settings import changed_settings, with_overrides

CONFIG, SUMMARY, EPISODES = "eval.json", "summary.json", "episodes"
RESULT, STORY = "result.json", "episode.json"
_MAY_CHANGE = (
    *(
        "name",
        "types",
        "limit",
        "samples",
        "both_rules",
        "episode.backend",
        "episode.render_budget_mb",
    ),
    *(f"sampling.{key}" for key in ("concurrency", "timeout_s", "retries")),
)


class Turn(BaseModel):
    seen: str
    thought: str
    said: str
    calls: list[str]


class Story(BaseModel):
    """An episode as a person reads it. Its pictures are `strips/N.jpg`, one a world."""

    version: Literal[1] = 1
    fingerprint: str  # by which ratings find it, without naming its policy
    request: str
    turns: list[Turn]
    worlds: int
    ids: list[list[int]] = []  # for each world, of its map's elements in order
    faults: dict[str, list[dict[str, Any]]]
    tokens: dict[str, int]


def episode_folder(out: Path, case_id: str, sample: int) -> Path:
    name = quote(case_id, safe="").replace(".", "%2E")
    return out / EPISODES / (f"{name}.{sample + 1}" if sample else name)


def record_config(out: Path, config: EvalConfig, fingerprint: str | None) -> None:
    """Starts in an empty folder, or takes up one whose episodes would be the same."""
    if (out / CONFIG).exists():
        stored, was = _stored(out)
        # A server may move, as long as it serves the same model.
        moved = (
            {"policy": config.policy}
            if stored.policy.split("@http")[0] == config.policy.split("@http")[0]
            else {}
        )
        changed = changed_settings(with_overrides(stored, moved), config, _MAY_CHANGE)
        changed += ["the run has been trained further"] * (was != fingerprint and not changed)
        if changed and any(out.glob(f"{EPISODES}/*")):
            raise InputError(
                f"{out}: holds an evaluation in which {'; '.join(changed)}. "
                "Repeat its settings to resume it, or choose another folder."
            )
    elif any(path.name != ".lock" for path in out.iterdir()):
        raise InputError(f"{out}: holds something other than an evaluation; choose another folder")
    write_json(out / CONFIG, config.model_dump(mode="json") | {"weights": fingerprint})


def _stored(out: Path) -> tuple[EvalConfig, str | None]:
    written = read_json(out / CONFIG)
    with located(out / CONFIG):
        if not isinstance(written, dict):
            raise InputError("expected an object")
        weights = written.pop("weights", None)
        return with_overrides(EvalConfig(), written), weights


def write_played(folder: Path, episode: Episode, policy: str) -> None:
    write_episode(episode, folder)
    write_strips(folder, episode)
    turns = [
        Turn(seen=seen.text, thought=turn.thought, said=turn.said, calls=turn.calls)
        for seen, turn in zip(episode.observations, turns_of(episode), strict=True)
    ]
    identity = [policy, folder.name, episode.case.request, [each.text for each in episode.replies]]
    assert episode.verdict is not None
    story = Story(
        fingerprint=hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16],
        request=episode.case.request,
        turns=turns,
        worlds=len(episode.worlds),
        ids=[list(episode.elements(turn)) for turn in range(len(episode.worlds))],
        faults=describe_faults(
            episode.case, episode.worlds[0], episode.worlds[-1], episode.verdict
        ),
        tokens=tokens_used([*episode.replies, *episode.critiques]),
    )
    write_json(folder / STORY, story.model_dump())


@dataclass(frozen=True, eq=False)
class Finished:
    """A folder that `vwjax eval` has written."""

    path: Path

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        if not (self.path / CONFIG).is_file() or not (self.path / SUMMARY).is_file():
            raise InputError(f"{self.path}: not the folder of a finished `vwjax eval`")
        summary = read_json(self.path / SUMMARY)
        if not isinstance(summary, dict) or summary.get("version") != 1:
            raise InputError(f"{self.path / SUMMARY}: version: this release reads version 1")
        return summary

    @functools.cached_property
    def results(self) -> list[Result]:
        """Those that the summary is of. The folder may hold others, from a run of other cases."""
        return [read_model(folder / RESULT, Result) for folder in self._folders()]

    def stories(self) -> Iterator[tuple[Result, Story | None, Path]]:
        for result, folder in zip(self.results, self._folders(), strict=True):
            yield (
                result,
                read_model(folder / STORY, Story) if (folder / STORY).exists() else None,
                folder,
            )

    def _folders(self) -> list[Path]:
        samples = range(self.summary["samples"])
        return [
            episode_folder(self.path, key, n) for key in self.summary["case_ids"] for n in samples
        ]
