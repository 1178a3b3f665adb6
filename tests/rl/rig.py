"""A run's parts, without its loop."""

import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import Scripted, call, json_lines
from vwjax.agent import OraclePolicy, run_episodes
from vwjax.agent.calls import format_call
from vwjax.rl import load_config, train
from vwjax.rl.assembly import Assembly, write_description
from vwjax.rl.grpo import grpo_step
from vwjax.rl.learning.learner import LearnerState
from vwjax.rl.learning.network import flat
from vwjax.rl.learning.placement import Placement, to_host
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.learning.updates import objective_of, update_weights
from vwjax.rl.run import checkpoints
from vwjax.rl.run.folder import stored_config
from vwjax.rl.sampling.engine import InProcess
from vwjax.rl.sampling.policy import TokenPolicy
from vwjax.rl.sampling.sampler import Sampler
from vwjax.rl.tasks import Tasks
from vwjax.rl.trainer import Trainer
from vwjax.utils.settings import with_overrides

TEMPERATURE = 0.6


def smoke(**overrides):
    return with_overrides(load_config("smoke"), overrides)


def records(folder):
    lines = json_lines((folder / "metrics.jsonl").read_text())
    return [{k: v for k, v in line.items() if not k.endswith(("_s", "_peak"))} for line in lines]


def saved_weights(run, step=None):
    network = Assembly(run / "model", stored_config(run), Placement()).network
    return checkpoints.saved_weights(run, network, step)


def largest_gap(first, second):
    assert flat(first).keys() == flat(second).keys()
    return max(jax.tree.leaves(jax.tree.map(lambda a, b: np.abs(a - b).max(), first, second)))


def interrupt(config, folder, records_made):
    counter = itertools.count(1)

    def count(record):
        if next(counter) == records_made:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(config, folder, on_record=count)


def assert_same_run(found, expected):
    assert records(found) == records(expected)
    assert largest_gap(saved_weights(found), saved_weights(expected)) == 0


def assert_same_step(found, expected, tolerance=1e-5):
    assert found[0] == pytest.approx(expected[0], rel=10 * tolerance, abs=tolerance)
    assert largest_gap(found[1], expected[1]) < tolerance


class ScriptedEngine:
    """A subclass's `sample` stands in for the model."""

    def load(self, weights):
        return {}

    def sampler(self, *_):
        return self


class Rig:
    def __init__(self, folder, config, placement=None):
        self.config, self.tasks = config, Tasks(config)
        if not (folder / "config.json").exists():
            write_description(folder, self.tasks)
        self.assembly = Assembly(folder, config, placement or Placement())
        self.network, self.chat = self.assembly.network, self.assembly.chat
        self.prompter, self.learner = self.assembly.prompter, self.assembly.learner()
        self.weights = self.assembly.first_weights(trained=True)

    def demonstrations(self, count):
        return run_episodes(self.tasks.cases("sft", 0, count), OraclePolicy(), self.config.episode)

    def sampler(self, engine=None, **grpo):
        tasks = Tasks(with_overrides(self.config, {"grpo": grpo}))
        return Sampler(tasks, self.assembly.prompters, engine)

    def trainer(self, engine, **grpo):
        sampler = self.sampler(engine, **grpo)
        return Trainer(sampler.tasks, sampler, self.learner, sampler.timed)

    def collected(self, engine, step=0, prompter=None, **grpo):
        """The rows that a GRPO step would learn from, by update, and its metrics."""
        trainer, state = self.trainer(engine, **grpo), LearnerState(self.weights, {}, ())
        if prompter:
            trainer.sampler.prompters = {self.config.episode.image_size: prompter}
        return grpo_step(trainer, state, step, lambda _, state, rows, *rest: (rows, {}))

    def rows(self):
        """Of one turn and of two, so that their lengths and images differ."""
        episodes = self.demonstrations(5)
        for episode in episodes[:2]:
            del episode.observations[1:], episode.replies[1:]
        rows = episode_rows(episodes, self.prompter, [1.0, -1.0, 0.5, -0.5, 0.0])
        return [replace(row, sampled_logprobs=row.sampled_logprobs - 7) for row in rows]

    def groups(self):
        """Two cases' rollouts, which part in their first turn, in their second, or not at all."""
        episodes = []
        for case in self.tasks.cases("rl", 0, 2):
            first, second = (
                call("asset_translate", id=int(each), dx=2) for each in case.world.instance_id[:2]
            )
            for script in ([first], [first], [first, second], [second], []):
                episodes += run_episodes([case], Scripted(*script), self.config.episode)
        rows = episode_rows(episodes, self.prompter, [1.0, 0.5, -1.0, 0.0, -0.5] * 2)
        return [replace(row, sampled_logprobs=row.sampled_logprobs - 7) for row in rows]

    def begin(self):
        """On a copy, since an update uses up its weights."""
        return self.learner.begin_stage(jax.tree.map(jnp.copy, self.weights))

    def step(self, rows, objective=None):
        """Metrics, gradients and new weights, from a reference that differs from the weights."""
        state, settings = self.begin(), self.config.grpo
        state = state.replace(reference=jax.tree.map(lambda x: x * 0.9, state.reference))
        batches = self.learner.batches(rows, settings.aggregation)
        objective = objective or objective_of(settings)
        state, metrics = self.learner.update(objective, state, batches, settings, 0)
        moments, weights = jax.tree.map(to_host, (state.optimiser[1].mu, state.weights))
        return metrics, jax.tree.map(lambda x: x / (1 - settings.betas[0]), moments), weights

    def gspo_step(self):
        """Metrics and moments after two updates under a loss that needs whole episodes."""
        settings = self.config.grpo.model_copy(update={"loss": "gspo", "kl_weight": 0})
        state, metrics = update_weights(
            self.learner, self.begin(), [self.groups()] * 2, settings, 0
        )
        return metrics, jax.tree.map(to_host, state.optimiser[1].mu)

    def logprobs(self, rows, temperature=1.0, weights=None):
        """Each row's, at its actions."""
        found = []
        for row in rows:
            (batch,) = self.learner.batches([row], at_once=1)
            ours = self.learner.logprobs(weights or self.weights, batch, temperature)
            found.append(np.asarray(ours)[np.asarray(batch.weights) > 0])
        return found


class KeepsEditing:
    """Keeps the sampled tokens, but shows the loop a call, so that episodes take every turn."""

    def __init__(self, policy):
        self.policy = policy

    def respond(self, episodes):
        replies = [r.result() if hasattr(r, "result") else r for r in self.policy.respond(episodes)]
        ids = [int(episode.case.world.instance_id[0]) for episode in episodes]
        calls = [format_call("asset_translate", {"id": each, "dx": 2}) for each in ids]
        return [replace(reply, text=call) for reply, call in zip(replies, calls, strict=True)]


def policy_of(rig, weights=None, prompter=None):
    engine = InProcess(rig.assembly, rig.learner)
    engine.load(weights or rig.weights)
    sampler = engine.sampler(TEMPERATURE, np.random.default_rng(0), group_size=4)
    return TokenPolicy(sampler, prompter or rig.prompter, max_reply_tokens=6)
