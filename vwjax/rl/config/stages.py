"""What each stage trains on, and how."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from vwjax.agent.settings import Views
from vwjax.render.draw import MAX_SIDE
from vwjax.utils.parts import Options
from vwjax.utils.settings import Settings
from vwjax.verifier.rules import RulesName

Aggregation = Literal["token-mean", "sequence-mean", "sequence-sum"]
_Beta = Annotated[float, Field(ge=0, lt=1)]


class ViewPhase(Settings):
    """Cheaper views for a stage's early steps. Settings that it leaves out come from `episode`."""

    until_step: int = Field(ge=1)
    views: Views | None = None
    width: int | None = Field(default=None, ge=1, le=MAX_SIDE)
    height: int | None = Field(default=None, ge=1, le=MAX_SIDE)


class StageSettings(Settings):
    steps: int = Field(ge=0)
    """Maximum number of training steps in this stage."""
    learning_rate: float = Field(gt=0)
    """Peak learning rate."""
    ramp_steps: int = Field(default=10, ge=1)
    """Number of steps over which the learning rate rises to its peak."""
    final_rate_share: float = Field(default=1.0, ge=0, le=1)
    """Learning rate at the last step, as a share of the peak."""
    decay: Literal["linear", "cosine"] = "linear"
    """Shape of the learning rate's decay."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """Optimiser. Muon updates the matrices of the decoder's layers, with steps of about AdamW's
    size, and leaves the other weights to AdamW."""
    betas: tuple[_Beta, _Beta] = (0.9, 0.95)
    """AdamW's two beta values. The first is also Muon's momentum."""
    weight_decay: float = Field(default=0.01, ge=0)
    """Decoupled weight decay."""
    max_gradient_norm: float = Field(default=1.0, gt=0)
    """Gradients are clipped to this global norm."""


class ImitationSettings(StageSettings):
    batch: int = Field(ge=1)
    stop_at_accuracy: float = Field(gt=0)
    """Ends the stage early, once this share of the last ten steps' fresh sequences was
    predicted exactly. Above 1, it never does."""


class WarmupSettings(ImitationSettings):
    """A warm-up in which the small model learns to copy repeated tokens. It stands in for
    pretraining."""

    steps: int = Field(default=1200, ge=0)
    """Maximum number of warm-up steps."""
    learning_rate: float = Field(default=6e-3, gt=0)
    """Peak learning rate."""
    batch: int = Field(default=32, ge=1)
    """Number of sequences in a step."""
    sums: float = Field(default=0.0, ge=0, le=1)
    """Share of the sequences that are arithmetic, in the words of the worked reasoning."""
    stop_at_accuracy: float = Field(default=0.8, gt=0)
    """End the stage once this share of the sequences in the last ten steps was predicted exactly. A
    value above 1 turns this off."""


class SftSettings(ImitationSettings):
    """The cold start: supervised fine-tuning on a teacher's trajectories."""

    steps: int = Field(default=600, ge=0)
    """Maximum number of SFT steps."""
    learning_rate: float = Field(default=3e-3, gt=0)
    """Peak learning rate."""
    batch: int = Field(default=16, ge=1)
    """Number of episodes in a step."""
    stop_at_accuracy: float = Field(default=0.55, gt=0)
    """End the stage once this share of the episodes in the last ten steps was predicted exactly. A
    value above 1 turns this off."""
    teacher: Literal["oracle", "flawed"] = "oracle"
    """Policy to imitate. The flawed one reverses directions and makes stray edits, and solves about
    half of its cases."""
    reasoning: Literal["bare", "worked"] = "bare"
    """What the oracle thinks before its calls. bare restates each edit, and worked shows the
    candidates, their coordinates, and the comparison or the sum."""
    requests_a_world: int = Field(default=1, ge=1)
    """Number of precise edits in a row that share a world, whose map is then read once."""
    trajectories: Path | None = None
    """Parquet file of trajectories in VWE-Bench's SFT format, to learn from in place of the
    teacher."""
    queries: int | None = Field(default=None, ge=1)
    """Train on only this many queries, shuffled each epoch. By default, a dataset's whole split or
    endless new cases."""
    view_schedule: tuple[ViewPhase, ...] = ()
    """Cheaper views for early steps. Set it in a TOML file. Evaluations always use the episode's
    own views."""


class GrpoSettings(StageSettings):
    """Reinforcement learning by group relative policy optimisation (GRPO)."""

    steps: int = Field(default=480, ge=0)
    """Number of GRPO steps."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """Peak learning rate."""
    final_rate_share: float = Field(default=0.2, ge=0, le=1)
    """Learning rate at the last step, as a share of the peak."""
    prompts: int = Field(default=16, ge=1)
    """Number of queries in a step."""
    queries: int | None = Field(default=None, ge=1)
    """Train on only this many queries, shuffled each epoch. By default, a dataset's whole split or
    endless new cases."""
    group_size: int = Field(default=8, ge=2)
    """Number of rollouts for each query."""
    updates: int = Field(default=1, ge=1)
    """Number of optimiser updates in a step. Each learns from its own share of the groups."""
    temperature: float = Field(default=1.0, gt=0)
    """Sampling temperature of the rollouts."""
    loss: str = "grpo"
    """Loss: grpo, gspo, cispo, or your own as FILE.py:FUNCTION. Give an option of it as
    --grpo.loss-options.NAME VALUE."""
    loss_options: Options = {}
    advantage: str = "group"
    """Advantage: group, rloo, or your own as FILE.py:FUNCTION. Give an option of it as
    --grpo.advantage-options.NAME VALUE."""
    advantage_options: Options = {}
    refill_rounds: int = Field(default=0, ge=0, le=1000)
    """Play up to this many more batches in a step, to replace the groups whose rewards are all
    equal. This is DAPO's dynamic sampling."""
    clip: float = Field(default=0.2, gt=0)
    """The grpo loss's clipping range of the probability ratio, below 1 and also above 1 unless
    clip_high is set."""
    clip_high: float | None = Field(default=None, gt=0)
    """The grpo loss's clipping range of the probability ratio above 1."""
    dual_clip: float | None = Field(default=None, gt=1)
    """The grpo loss's upper limit on the probability ratio where the advantage is negative."""
    importance_cap: float = Field(default=2.0, ge=1)
    """Upper limit on a token's importance weight, which is the learner's probability divided by the
    sampler's."""
    aggregation: Aggregation = "token-mean"
    """How token losses are combined: the mean over all tokens, or the mean over episodes of each
    episode's mean or sum."""
    normalise_advantages: bool = True
    """Divide the group advantage by the standard deviation of the group's rewards."""
    drop_equal_groups: bool = False
    """Leave groups whose rewards are all equal out of the loss, including its KL term and its
    mean."""
    late_discount: float = Field(default=1.0, gt=0, le=1)
    """Factor on the reward for each tool turn before the first that passes every criterion."""
    extra_turn_discount: float = Field(default=1.0, gt=0, le=1)
    """Factor on the reward for each tool turn after the earliest best one."""
    overlap: bool = False
    """Sample the next step on vLLM while this step is learnt. The rollouts then come from weights
    that are one step old."""
    kl_weight: float = Field(default=0.1, ge=0)
    """Weight of the KL penalty against the cold start. At 0, the learner skips the reference
    model and rollouts with no advantage."""
    shuffle_rewards: bool = False
    """Shuffle the rewards within each group. This is a control that should teach nothing."""
    rules: RulesName | None = None
    """Rule set for the training reward. By default it is episode.rules, which evaluations always
    use."""
    scope_penalty: float = Field(default=1.0, ge=0, le=1)
    """Share of the reward that is lost for each object changed without being asked for."""
    fault_penalty: float = Field(default=0.0, ge=0, le=1)
    """Share of the reward that is lost if anything collides, floats or is off the map."""
    cut_off_penalty: float = Field(default=0.5, ge=0, le=1)
    """Share of the reward that is lost if a reply runs on to the limit on its tokens."""
    reward: str | None = None
    """Your own reward, as FILE.py:FUNCTION. It takes an episode and its reward, and returns the
    reward to use. Give an option of it as --grpo.reward-options.NAME VALUE."""
    reward_options: Options = {}
    credit: Literal["outcome", "turn"] = "outcome"
    """Credit assignment. outcome gives every turn the episode's advantage, and turn rewards each
    turn for how much it improved the world."""
    credit_decay: float = Field(default=1.0, ge=0, le=1)
    """With credit by turn, the share of the next turn's credit that a turn also gets."""
    view_schedule: tuple[ViewPhase, ...] = ()
    """Cheaper views for early steps. Set it in a TOML file. Evaluations always use the episode's
    own views."""


class EvalSettings(Settings):
    """Evaluations during training."""

    cases: int = Field(default=512, ge=1)
    """Maximum number of cases in each evaluation. They are the same for every seed."""
    split: str = "test"
    """Split of the dataset that is scored at the end of each stage, such as test-large."""
    temperature: float = Field(default=0.0, ge=0)
    """Sampling temperature in evaluations. 0 takes the likeliest token."""
    every: int | None = Field(default=None, ge=1)
    """Also score the validation split after every so many steps of SFT and GRPO."""
    both_rules: bool = False
    """Also score under the other rule set, beside episode.rules."""


class LogSettings(Settings):
    """What a run records, beside metrics.jsonl."""

    rollouts_every: int = Field(default=25, ge=0)
    """Keep some whole groups of rollouts from every so many GRPO steps, for the report. 0 keeps
    none."""
    rollout_groups: int = Field(default=2, ge=1)
    """Number of groups to keep from such a step. Those whose rewards differ come first."""
    tensorboard: bool = False
    """Also write the metrics to the run's tensorboard folder."""
    wandb: str | None = Field(default=None, min_length=1)
    """Weights & Biases project to send the metrics to."""
    group: str | None = None
    """Weights & Biases group of the run."""
