"""One step of each training stage, and evaluation.

All randomness follows from the seed, stage and step, so a resumed run repeats an unbroken one.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from vwjax.agent.episode import Episode, Policy
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.oracle import OraclePolicy
from vwjax.data.case import Case
from vwjax.data.edit_queries import EDIT_KINDS, Split, generate_case
from vwjax.data.library import Library
from vwjax.models.chat import Chat
from vwjax.render.cameras import VIEWS
from vwjax.rl.config import IMAGE_TOKEN_SIDE, TrainConfig
from vwjax.rl.copy_task import copy_rows
from vwjax.rl.learner import LearnerState, Objective, update
from vwjax.rl.network import Network, Weights
from vwjax.rl.objectives import Grpo, Imitation, group_advantages
from vwjax.rl.policy import TokenPolicy
from vwjax.rl.rows import Row, batches, episode_rows
from vwjax.rl.sampler import JaxSampler
from vwjax.rl.small_model import model_config
from vwjax.stopwatch import Stopwatch

StepResult = tuple[LearnerState, dict[str, float]]

_WARMUP_STREAM, _ROLLOUT_STREAM, _SHUFFLE_STREAM, _EVAL_STREAM = range(4)
_BYTE_TOKENS = 256
_TEST_SEED = 0
_EVAL_CHUNKS = 2  # of the sampler, in a batch of episodes


class Stages:
    def __init__(self, config: TrainConfig, tokenizer: Any, library: Library) -> None:
        self.config, self.library, self.stopwatch = config, library, Stopwatch()
        image_tokens = config.episode.width * config.episode.height // IMAGE_TOKEN_SIDE**2
        self.chat = Chat(tokenizer, len(VIEWS), image_tokens)
        self.network = Network(model_config(config.model, tokenizer), self.chat.banned_tokens)
        self._words = np.arange(_BYTE_TOKENS, tokenizer.vocab_size, dtype=np.int32)

    def warmup(self, state: LearnerState, step: int) -> StepResult:
        settings = self.config.warmup
        rows = copy_rows(settings.batch, self._words, self._random(_WARMUP_STREAM, step))
        return self._imitate(state, rows, settings.batch, settings.rate_at(step))

    def sft(self, state: LearnerState, step: int) -> StepResult:
        settings = self.config.sft
        cases = self.cases("sft", step * settings.batch, settings.batch)
        rows = self._rows(self._run(cases, OraclePolicy()))
        return self._imitate(state, rows, self.config.micro_batch, settings.rate_at(step))

    def grpo(self, state: LearnerState, step: int) -> StepResult:
        settings = self.config.grpo
        cases = self.cases("rl", step * settings.prompts, settings.prompts)
        random = self._random(_ROLLOUT_STREAM, step)
        episodes = self.play(
            state.weights, cases, settings.temperature, random, settings.group_size
        )
        rewards = np.array([each.reward for each in episodes]).reshape(-1, settings.group_size)
        if settings.shuffle_rewards:
            rewards = self._random(_SHUFFLE_STREAM, step).permuted(rewards, axis=1)
        advantages = group_advantages(rewards).ravel().tolist()

        objective = Grpo(settings.clip, settings.kl_weight, settings.temperature)
        share, updates = len(episodes) // settings.updates, []
        for start in range(0, len(episodes), share):
            part = np.s_[start : start + share]
            rows = self._rows(episodes[part], advantages[part])
            state, metrics = self._update(
                objective, state, rows, self.config.micro_batch, settings.rate_at(step)
            )
            updates.append(metrics)
        return state, {
            "reward": float(rewards.mean()),
            "mixed_groups": float((np.ptp(rewards, axis=1) > 0).mean()),
            **{key: float(np.mean([each[key] for each in updates])) for key in updates[0]},
        }

    def evaluate(self, weights: Weights) -> dict[str, Any]:
        """Pass@1 on the test split, one rollout a query, in all and by the first edit's kind."""
        total, size = self.config.eval.cases, _EVAL_CHUNKS * self.config.sampler_batch
        rewards, kinds = [], []
        for start in range(0, total, size):
            for episode in self.play_test(weights, start, min(size, total - start)):
                rewards.append(episode.reward)
                kinds.append(episode.case.solution[0].kind)
        scores, labels = np.array(rewards), np.array(kinds)
        return {
            "pass_at_1": float(scores.mean()),
            "perfect": float((scores == 1).mean()),
            "by_kind": {k: float(scores[labels == k].mean()) for k in EDIT_KINDS if k in kinds},
        }

    def play_test(self, weights: Weights, start: int, count: int) -> list[Episode]:
        random = self._random(_EVAL_STREAM, start)
        return self.play(
            weights, self.cases("test", start, count), self.config.eval.temperature, random
        )

    def play(
        self,
        weights: Weights,
        cases: Sequence[Case],
        temperature: float,
        random: np.random.Generator,
        group_size: int = 1,
    ) -> list[Episode]:
        sampler = JaxSampler(
            network=self.network,
            weights=weights,
            key=jax.random.key(random.integers(2**31)),
            temperature=temperature,
            end_token=self.chat.end_token,
            max_tokens=self.config.max_reply_tokens,
            rows=self.config.sampler_batch,
            group_size=group_size,
        )
        groups = [case for case in cases for _ in range(group_size)]
        return self._run(groups, TokenPolicy(sampler, self.chat))

    def cases(self, split: Split, start: int, count: int) -> list[Case]:
        seed, data = _TEST_SEED if split == "test" else self.config.seed, self.config.data
        shape = {"objects": data.objects, "edits": data.edits}
        with self.stopwatch("data"):
            return [
                generate_case(index, split=split, seed=seed, library=self.library, **shape)
                for index in range(start, start + count)
            ]

    def _run(self, cases: Sequence[Case], policy: Policy) -> list[Episode]:
        return EpisodeBatch(cases, self.config.episode, self.stopwatch).play(policy)

    def _rows(self, episodes: list[Episode], advantages: list[float] | None = None) -> list[Row]:
        with self.stopwatch("data"):
            return episode_rows(episodes, self.chat, advantages)

    def _update(
        self, objective: Objective, state: LearnerState, rows: list[Row], size: int, rate: float
    ) -> StepResult:
        with self.stopwatch("learn"):
            return update(self.network, objective, state, batches(rows, size), rate)

    def _imitate(self, state: LearnerState, rows: list[Row], size: int, rate: float) -> StepResult:
        state, metrics = self._update(Imitation(), state, rows, size, rate)
        return state, {"accuracy": metrics.pop("exact_rows") / len(rows), **metrics}

    def _random(self, stream: int, step: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, stream, step])
