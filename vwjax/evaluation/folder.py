"""An evaluation's folder: its settings, its summary, and a result folder for each episode."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel

from vwjax.agent.episode import Episode
from vwjax.agent.result_folder import write_episode
from vwjax.agent.toolboxes import episode_inputs
from vwjax.data.case import Case
from vwjax.evaluation.settings import EvalConfig
from vwjax.scoring.result import Result
from vwjax.scoring.stories.story import STORY, Story, write_story
from vwjax.utils.digests import Inputs, changed_inputs, digest_of
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_json, write_json
from vwjax.utils.plugins import plugin_inputs
from vwjax.utils.provenance import record_provenance
from vwjax.utils.records import read_model, validated
from vwjax.utils.settings import changed_settings, with_overrides

CONFIG, SUMMARY, EPISODES = "eval.json", "summary.json", "episodes"
RESULT, CASE_DIGEST = "result.json", "case-digest.txt"
# They choose cases, or say how work is done. A case that has changed is played again.
_MAY_CHANGE = (
    *("name", "types", "max_objects", "max_edits", "limit", "samples", "both_rules", "generator."),
    *("levels", "referents", "min_objects"),
    *("episode.backend", "episode.render_budget_mb"),
    *(f"sampling.{key}" for key in ("concurrency", "timeout_s", "retries")),
)


class Provenance(BaseModel):
    """What `eval.json` holds beside the settings."""

    weights: str | None = None  # a digest, of a model that may change under its name
    inputs: Inputs = {}
    library: str | None = None


def episode_folder(out: Path, case_id: str, sample: int) -> Path:
    name = quote(case_id, safe="").replace(".", "%2E")
    return out / EPISODES / (f"{name}.{sample + 1}" if sample else name)


def record_config(out: Path, config: EvalConfig, weights: str | None) -> None:
    """Starts in an empty folder, or takes up one whose episodes would be the same."""
    inputs = episode_inputs(config.episode) | plugin_inputs(config.addresses)
    now = Provenance(weights=weights, inputs=inputs, library=config.library)
    if (out / CONFIG).exists():
        stored, was = stored_evaluation(out)
        # A server may move, as long as it serves the same model.
        if stored.policy.split("@http")[0] == config.policy.split("@http")[0]:
            stored = with_overrides(stored, {"policy": config.policy})
        changed = changed_settings(stored, config, _MAY_CHANGE)
        if not changed and was.weights not in (None, weights):
            changed.append(f"{config.policy} had other weights, or has been trained further")
        changed += changed_inputs(was.inputs, now.inputs)
        if changed and any(out.glob(f"{EPISODES}/*")):
            raise InputError(
                f"{out}: holds an evaluation in which {'; '.join(changed)}. "
                "Repeat it as it was to resume it, or choose another folder."
            )
    elif any(path.name != ".lock" for path in out.iterdir()):
        raise InputError(f"{out}: holds something other than an evaluation; choose another folder")
    write_json(out / CONFIG, config.model_dump(mode="json") | now.model_dump())
    record_provenance(out, config.addresses)


def stored_evaluation(out: Path) -> tuple[EvalConfig, Provenance]:
    written = read_model(out / CONFIG, JsonObject)
    with located(out / CONFIG):
        settings = {k: v for k, v in written.items() if k not in Provenance.model_fields}
        return with_overrides(EvalConfig(), settings), validated(Provenance, written)


def case_digest(case: Case) -> str:
    """Returns a digest of everything in a case that decides its episode and its score."""
    focus = None if case.focus is None else case.focus.tolist()
    read = [case.query, case.source, case.side_files, case.solution, focus, case.library.digest]
    return digest_of([*read, case.world.instance_id.tolist()])


def write_played(folder: Path, episode: Episode, policy: str) -> None:
    write_episode(episode, folder)
    write_story(folder, episode, "to rate", policy)


def upgraded_summary(summary: JsonObject) -> JsonObject:
    """Gives a stored `summary.json` the keys that releases have added since."""
    added = ("strict_changes", "faults", "by_referent", "by_steps", "by_level", "by_assets")
    return {key: {} for key in (*added, "twins")} | {"control": None} | summary


@dataclass(frozen=True, eq=False)
class Finished:
    """A folder that `vwjax eval` has written."""

    path: Path

    @functools.cached_property
    def summary(self) -> JsonObject:
        if not (self.path / CONFIG).is_file() or not (self.path / SUMMARY).is_file():
            raise InputError(f"{self.path}: not the folder of a finished `vwjax eval`")
        summary = read_json(self.path / SUMMARY)
        if not isinstance(summary, dict) or summary.get("version") != 1:
            raise InputError(f"{self.path / SUMMARY}: version: this release reads version 1")
        return upgraded_summary(summary)

    @functools.cached_property
    def results(self) -> list[Result]:
        """The results that the summary covers. The folder may hold others, from a run on other
        cases."""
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
