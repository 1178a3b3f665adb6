"""Plays an evaluation's cases a batch at a time, and resumes where an earlier run stopped."""

import itertools
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from vwjax.agent.episode import Episode, Policy
from vwjax.agent.loop import run_episodes
from vwjax.agent.policies.journal import REPLIES, Journalled
from vwjax.agent.policies.scaffolds import SCAFFOLDS, Scaffolded
from vwjax.agent.retrieval import retriever_for
from vwjax.agent.toolboxes import check_episode_settings
from vwjax.data.case import Case
from vwjax.data.queries import check_criteria_types
from vwjax.evaluation import folder as layout
from vwjax.evaluation.controls import Controlled, Images, control_images
from vwjax.evaluation.players import Player, open_player
from vwjax.evaluation.selection import select_cases
from vwjax.evaluation.settings import EvalConfig
from vwjax.scoring.assessment import assess
from vwjax.scoring.judge.judging import Judge
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.scoring.result import SCORING, Result
from vwjax.scoring.stories.story import STORY, Story, write_story
from vwjax.scoring.summary import summarise
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, exclusive, read_text, write_json, write_text
from vwjax.utils.records import read_model

Key = tuple[str, int]  # a case's id, and which of its samples


@contextmanager
def open_evaluation(
    config: EvalConfig, judging: JudgeSettings, out: Path
) -> Iterator["Evaluation"]:
    """Opens an evaluation's policy, judge, cases and folder. A missing key, a dead server or a bad
    setting fails here, before anything is sampled."""
    check_episode_settings(config.episode)
    judge = Judge(judging) if judging.model else None
    with open_player(config) as player:
        cases = select_cases(config)
        images = control_images(config) if config.control else None
        with exclusive(out, "evaluation"):
            layout.record_config(out, config, player.fingerprint)
            yield Evaluation(config, out, player, judge, cases, images)


@dataclass(frozen=True)
class Evaluation:
    config: EvalConfig
    out: Path
    player: Player
    judge: Judge | None
    cases: dict[str, Callable[[], Case]]
    control_images: Images | None = None

    @property
    def keys(self) -> list[Key]:
        return [
            (case_id, sample) for case_id in self.cases for sample in range(self.config.samples)
        ]

    def run(self, on_progress: Callable[[int, int], None]) -> JsonObject:
        """Writes `summary.json`, and returns what it holds."""
        self._forget_changed_cases()
        results = {key: kept for key in self.keys if (kept := self._kept(key))}
        pending = [key for key in self.keys if key not in results]
        on_progress(len(results), len(self.keys))
        for start in range(0, len(pending), self.player.batch):
            for key, result in self._score(pending[start : start + self.player.batch]).items():
                result.sample, results[key] = key[1], result
                write_json(self.folder(key) / layout.RESULT, result.model_dump())
            on_progress(len(results), len(self.keys))
        summary = self._summary([results[key] for key in self.keys])
        write_json(self.out / layout.SUMMARY, summary)
        return summary

    def folder(self, key: Key) -> Path:
        return layout.episode_folder(self.out, *key)

    def play(self, cases: dict[Key, Case]) -> list[Episode]:
        """Plays a batch of episodes. Replies that are on disk are played back, and only the rest
        are sampled."""
        own = {replace(case): key for key, case in cases.items()}
        folders = {case: self.folder(key) for case, key in own.items()}
        for case, folder in folders.items():
            # In this process a reply continues a cache, so an episode cannot be taken up midway.
            if self.player.client is None and not (folder / STORY).exists():
                shutil.rmtree(folder / REPLIES, ignore_errors=True)
            write_text(folder / layout.CASE_DIGEST, layout.case_digest(case))
        seeds = {case: f"{self.config.seed} {key}" for case, key in own.items()}
        policy: Policy = Journalled(self.player.actor(seeds), folders, "reply")
        if self.config.scaffold:
            critic = Journalled(self.player.critic(seeds), folders, "critique")
            policy = Scaffolded(SCAFFOLDS[self.config.scaffold], policy, critic)
        if self.control_images:
            policy = Controlled(policy, self.control_images)
        library = next(iter(own)).library
        if library.assets and any(case.route == "generate" for case in own):
            episode = self.config.episode
            retriever_for(library, episode.retriever, episode.retriever_on_cpu)
        return run_episodes(list(own), policy, self.config.episode)

    def _forget_changed_cases(self) -> None:
        """Deletes every sample of a case that has changed, even those past the number that is asked
        for now."""
        for case_id, read_case in self.cases.items():
            folders = (self.folder((case_id, sample)) for sample in itertools.count())
            played = list(itertools.takewhile(Path.exists, folders))
            try:
                now = layout.case_digest(read_case()) if played else None
            except InputError:
                for folder in played:  # its replies stay, for when it can be read again
                    (folder / layout.RESULT).unlink(missing_ok=True)
                continue
            for folder in played:
                if (path := folder / layout.CASE_DIGEST).exists() and read_text(path) != now:
                    shutil.rmtree(folder)

    def _kept(self, key: Key) -> Result | None:
        """Returns a stored result if it needs no more work. A judged one stands when no judge is
        named."""
        if not (path := self.folder(key) / layout.RESULT).is_file():
            return None
        result: Result = read_model(path, Result)
        has_rules = set(self.config.rule_sets) <= result.rewards.keys()
        if result.is_exact or result.unknown:
            return result if has_rules and result.scoring == SCORING else None
        if self.judge is None:
            return result if result.scoring == SCORING or result.judge else None
        is_current = result.scoring == SCORING and result.judge_digest == self.judge.digest
        return result if has_rules and is_current else None

    def _has_older_score(self, key: Key) -> bool:
        path = self.folder(key) / layout.RESULT
        return path.is_file() and read_model(path, Result).scoring != SCORING

    def _score(self, keys: list[Key]) -> dict[Key, Result]:
        cases, results = {}, {}
        for key in keys:
            try:
                cases[key] = case = self.cases[key[0]]()
                with located(key[0]):
                    _ = case.constraints
                    check_criteria_types(case.query, case.criteria, self.config.episode.rule_set)
                    if not case.request.strip():
                        raise InputError("has no request")
            except InputError as error:
                cases.pop(key, None)
                results[key] = Result(
                    id=key[0], type="unreadable", route="unreadable", unknown=str(error)
                )
                continue
            if self.config.policy in ("oracle", "flawed") and not case.solution:
                results[key] = Result.of(replace(case, id=key[0]), "the oracle knows no solution")
                del cases[key]
        if not cases:
            return results
        episodes = self.play(cases)
        for key, episode in zip(cases, episodes, strict=True):
            if not episode.failure and not (self.folder(key) / STORY).exists():
                layout.write_played(self.folder(key), episode, self.config.policy)
            elif not episode.failure and self._has_older_score(key):
                write_story(self.folder(key), episode, "to rate", self.config.policy)
        assessed = assess(episodes, self.judge, both_rules=self.config.both_rules)
        for key, result in zip(cases, assessed, strict=True):
            result.id, results[key] = key[0], result
        return results

    def _summary(self, results: list[Result]) -> JsonObject:
        config, tokens = self.config, Counter[str]()
        for path in (self.folder(key) / STORY for key in self.keys):
            tokens.update(read_model(path, Story).tokens if path.exists() else {})
        judges = sorted({result.judge for result in results if result.judge})
        return {
            "version": 1,
            "policy": config.label,
            "control": config.control,
            "judge": ", ".join(judges) or None,
            "data": config.data,
            "split": config.split,
            "samples": config.samples,
            "strict_changes": config.episode.strict.changes(),
            **summarise(results, config.rule_sets),
            "unknown_causes": dict(
                Counter(each.unknown for each in results if each.unknown).most_common()
            ),
            "policy_tokens": dict(tokens),
            "judge_usage": self.judge.usage if self.judge else None,
            "case_ids": list(self.cases),
        }
