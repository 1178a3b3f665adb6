"""What each stage trains on, and how."""

import math
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from vwjax.agent.settings import Views
from vwjax.render.draw import MAX_SIDE
from vwjax.utils.settings import Settings
from vwjax.verifier.rules import RulesName

Aggregation = Literal["token-mean", "sequence-mean", "sequence-sum"]
_Beta = Annotated[float, Field(ge=0, lt=1)]


class ViewPhase(Settings):
    """Cheaper views for a stage's early steps. What it leaves out is as in `episode`."""

    until_step: int = Field(ge=1)
    views: Views | None = None
    width: int | None = Field(default=None, ge=1, le=MAX_SIDE)
    height: int | None = Field(default=None, ge=1, le=MAX_SIDE)


class StageSettings(Settings):
    steps: int = Field(ge=0)
    learning_rate: float = Field(gt=0)
    """The peak, reached over `ramp_steps`. It then falls by `decay`."""
    ramp_steps: int = Field(default=10, ge=1)
    final_rate_share: float = Field(default=1.0, ge=0, le=1)
    """The last step's learning rate, over the peak."""
    decay: Literal["linear", "cosine"] = "linear"
    betas: tuple[_Beta, _Beta] = (0.9, 0.95)
    """AdamW's."""
    weight_decay: float = Field(default=0.01, ge=0)
    max_gradient_norm: float = Field(default=1.0, gt=0)

    def rate_at(self, step: int) -> float:
        done = min(step / max(self.steps - 1, 1), 1)
        if self.decay == "cosine":
            done = (1 - math.cos(math.pi * done)) / 2
        decay = 1 - (1 - self.final_rate_share) * done
        return self.learning_rate * min(1, (step + 1) / self.ramp_steps) * decay


class ImitationSettings(StageSettings):
    batch: int = Field(ge=1)
    stop_at_accuracy: float = Field(gt=0)
    """Ends the stage early, once this share of the last ten steps' fresh sequences was
    predicted exactly. Above 1, it never does."""


class WarmupSettings(ImitationSettings):
    """Copying repeated runs of tokens, which stands in for pretraining."""

    steps: int = Field(default=1200, ge=0)
    learning_rate: float = Field(default=6e-3, gt=0)
    batch: int = Field(default=32, ge=1)
    stop_at_accuracy: float = Field(default=0.8, gt=0)


class SftSettings(ImitationSettings):
    """The cold start, on the oracle's trajectories."""

    steps: int = Field(default=600, ge=0)
    learning_rate: float = Field(default=3e-3, gt=0)
    batch: int = Field(default=16, ge=1)
    stop_at_accuracy: float = Field(default=0.55, gt=0)
    teacher: Literal["oracle", "flawed"] = "oracle"
    """flawed reverses directions and makes stray edits, and gets about half of its cases right."""
    trajectories: Path | None = None
    """An SFT parquet file in VWE-Bench's format, to learn from in place of the oracle."""
    queries: int | None = Field(default=None, ge=1)
    """A fixed set, shuffled anew each epoch. By default a dataset's split, or fresh ones."""
    view_schedule: tuple[ViewPhase, ...] = ()
    """Set in a file. Evaluations always take the episode's own views."""


class GrpoSettings(StageSettings):
    steps: int = Field(default=280, ge=0)
    learning_rate: float = Field(default=1e-3, gt=0)
    final_rate_share: float = Field(default=0.2, ge=0, le=1)
    prompts: int = Field(default=16, ge=1)
    """Queries a step."""
    queries: int | None = Field(default=None, ge=1)
    """A fixed set, shuffled anew each epoch. By default a dataset's split, or fresh ones."""
    group_size: int = Field(default=8, ge=2)
    """Rollouts a query."""
    updates: int = Field(default=1, ge=1)
    """Optimiser updates a step, each on its share of the groups."""
    temperature: float = Field(default=1.0, gt=0)
    clip: float = Field(default=0.2, gt=0)
    """The ratio may fall this far below 1, and rise as far unless `clip_high` is given."""
    clip_high: float | None = Field(default=None, gt=0)
    dual_clip: float | None = Field(default=None, gt=1)
    """The most that the ratio counts for where the advantage is negative."""
    importance_cap: float = Field(default=2.0, ge=1)
    """A token is weighted by the learner's probability over the sampler's, up to this."""
    aggregation: Aggregation = "token-mean"
    """The loss is the mean over all tokens, or over episodes of their tokens' mean or sum."""
    normalise_advantages: bool = True
    """Divides them by their group's deviation."""
    drop_equal_groups: bool = False
    """Leaves groups whose rewards are all equal out of the loss, its KL term and its mean."""
    late_discount: float = Field(default=1.0, gt=0, le=1)
    """Multiplies the reward for each tool turn before the first that passes every criterion."""
    extra_turn_discount: float = Field(default=1.0, gt=0, le=1)
    """The same for each tool turn after the earliest best one."""
    overlap: bool = False
    """With vLLM, samples the next step while this one is learnt, from weights one step old."""
    kl_weight: float = Field(default=0.1, ge=0)
    """Nothing else stops replies from running on after their calls, and 0.01 is too weak to.
    With 0, the learner reads neither the reference nor rollouts that have no advantage."""
    shuffle_rewards: bool = False
    """A control: deals each group's rewards out at random, which should teach nothing."""
    rules: RulesName | None = None
    """The rule set that pays, if not that of the evaluations, which is episode.rules."""
    scope_penalty: float = Field(default=1.0, ge=0, le=1)
    """The share of the reward that each object changed unasked takes away."""
    fault_penalty: float = Field(default=0.0, ge=0, le=1)
    """The share that is lost if anything collides, floats or is off the map."""
    reward: str | None = None
    """FILE.py:FUNCTION, which takes an episode and its reward, and gives the reward to use."""
    credit: Literal["outcome", "turn"] = "outcome"
    """turn pays each turn for the rise in what the kernels would give its world."""
    credit_decay: float = Field(default=1.0, ge=0, le=1)
    """With that, the share of the next turn's credit that a turn also gets."""
    view_schedule: tuple[ViewPhase, ...] = ()
    """Set in a file. Evaluations always take the episode's own views."""


class EvalSettings(Settings):
    cases: int = Field(default=512, ge=1)
    """At most, in each evaluation. They are the same whatever the seed."""
    split: str = "test"
    """The dataset's split that gives each stage's reported result, such as test-large."""
    temperature: float = Field(default=0.0, ge=0)
    """0 takes the likeliest token."""
    every: int | None = Field(default=None, ge=1)
    """Steps of SFT and GRPO between evaluations on the validation split."""
    both_rules: bool = False
    """Also scores under the rule set that episode.rules does not name."""


class LogSettings(Settings):
    tensorboard: bool = False
    """Also writes the metrics to the run's `tensorboard` folder."""
    wandb: str | None = Field(default=None, min_length=1)
    """A Weights & Biases project to send them to."""
    group: str | None = None
    """The run's group there."""
