"""The settings of a baseline. Those that `grpo.` also has mean the same as they do there."""

from typing import Literal, Self

from pydantic import Field, model_validator

from vwjax.rl.config.stages import GrpoSettings
from vwjax.utils.parts import Options
from vwjax.utils.settings import Settings

_SHARED = (
    *("group_size", "loss", "loss_options", "advantage", "advantage_options", "clip"),
    *("normalise_advantages", "credit_decay"),
)


class BaselineEnv(Settings):
    """The environment, in the terms of `vwjax.make`."""

    name: str = "Edit-v1"
    objects: int | None = None
    edits: int | None = None
    wishes: int | None = None
    crowded: bool | None = None
    max_steps: int | None = None
    size: int = Field(default=64, ge=1)
    """Width and height of the top view, in pixels, if the network or the request needs it."""
    cells: int = Field(default=32, ge=1)
    """Number of cells along each side of the top view, among which `conv` chooses."""


class BaselineConfig(Settings):
    """A run of the baseline trainer."""

    seed: int = 0
    env: BaselineEnv = BaselineEnv()
    network: Literal["transformer", "conv"] = "transformer"
    """The transformer reads the objects and points at one. conv reads the top view and points at a
    cell of it. Both read the request."""
    width: int = Field(default=64, ge=16, multiple_of=16)
    """Number of channels of each object or patch."""
    depth: int = Field(default=2, ge=0, le=32)
    """Number of attention or convolution layers."""
    patch: int = Field(default=4, ge=1)
    """Side of the squares of pixels that conv begins with."""
    algorithm: Literal["ppo", "grpo"] = "ppo"
    """ppo takes its advantages from a learnt value, and grpo from groups of rollouts."""
    steps: int = Field(default=1000, ge=1)
    """Number of steps, each of which plays a batch of episodes and learns from it."""
    episodes: int = Field(default=256, ge=1)
    """Number of episodes in a step."""
    updates: int = Field(default=2, ge=1)
    """Number of optimiser updates in a step. Each learns from its own share of the episodes."""
    learning_rate: float = Field(default=3e-3, gt=0)
    """Peak learning rate, which falls to 0 over the last half of the steps. The optimiser is Muon,
    with steps of about Adam's size."""
    entropy: float = Field(default=0.03, ge=0)
    """Weight of the entropy bonus on each choice, which falls with the learning rate."""
    curriculum: float = Field(default=0.0, ge=0, le=1)
    """Share of the steps over which the level rises from 0 to 1. Tests are always at level 1."""
    credit: Literal["outcome", "turn"] = "outcome"
    """outcome pays the reward at an episode's end, and turn pays each action its rise."""
    credit_decay: float = Field(default=1.0, ge=0, le=1)
    """Share of the next action's credit that an action also gets. For ppo it is the discount."""
    scope_penalty: float = Field(default=1.0, ge=0, le=1)
    """Share of a precise edit's reward that is lost in training for each stray change."""
    fault_penalty: float | None = Field(default=None, ge=0, le=1)
    """Share of the reward that is lost in training if anything collides, floats or is off the map.
    By default the environment's own rule applies."""
    group_size: int = Field(default=8, ge=2)
    """For grpo, the number of episodes that share a problem."""
    loss: str = "grpo"
    """Loss of either algorithm: grpo, which is PPO's clipped objective, gspo, cispo, or your own as
    FILE.py:FUNCTION. Each factor of an action is a token, and the reference is uniform."""
    loss_options: Options = {}
    clip: float = Field(default=0.2, gt=0)
    """The grpo loss's clipping range of the probability ratio."""
    advantage: str = "group"
    """For grpo, the advantage: group, rloo, or your own as FILE.py:FUNCTION."""
    advantage_options: Options = {}
    normalise_advantages: bool = True
    """Divide the advantages by their standard deviation: a group's, or for ppo a step's."""
    tests: int = Field(default=2048, ge=1)
    """Number of unseen problems that the result is scored on. They are the same for every seed."""
    time_environment: bool = False
    """Also time the environment alone, to give its share of the training loop."""

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        if self.episodes % self.updates or self.episodes % self.rollouts_a_problem:
            raise ValueError("episodes: must be a multiple of updates and, for grpo, of group_size")
        patches, rest = divmod(self.env.size, self.patch)
        if self.network == "conv" and (rest or not patches or self.env.cells % patches):
            raise ValueError("patch: must divide env.size, and the quotient must divide env.cells")
        if self.algorithm == "ppo" and (self.advantage != "group" or self.advantage_options):
            raise ValueError("advantage: only the algorithm grpo uses it")
        return self

    @property
    def rollouts_a_problem(self) -> int:
        return self.group_size if self.algorithm == "grpo" else 1

    @property
    def grpo(self) -> GrpoSettings:
        """The settings from which `vwjax.rl` opens the loss and the advantage."""
        prompts = self.episodes // self.rollouts_a_problem
        return GrpoSettings(**self.model_dump(include={*_SHARED}), prompts=prompts, kl_weight=0)
