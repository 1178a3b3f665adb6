"""A training run's settings. Flags override a TOML preset, which overrides the defaults."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.toolboxes import most_pictures
from vwjax.data.queries import HARD, LEVELS
from vwjax.data.query_types import HARD_TYPES, TYPE_NAMES
from vwjax.data.sources.settings import TaskSettings
from vwjax.data.writing.phrasing import REFERENTS
from vwjax.render.cameras import VIEWS
from vwjax.rl.config.machines import LearnerSettings, VllmSettings
from vwjax.rl.config.model import ModelSettings
from vwjax.rl.config.stages import (
    EvalSettings,
    GrpoSettings,
    LogSettings,
    SftSettings,
    WarmupSettings,
)
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.utils.parts import Options
from vwjax.utils.plugins import Addresses
from vwjax.utils.settings import Settings, load_preset

_IMAGE_TOKEN_SIDE = 32

if TYPE_CHECKING:
    QueryTypeName = str
    ReferentName = str
    Level = int
else:
    QueryTypeName = Literal[*TYPE_NAMES, HARD]
    ReferentName, Level = Literal[*REFERENTS], Literal[*LEVELS]


class DataSettings(TaskSettings):
    """The cases to train and evaluate on."""

    source: str | None = None
    """Dataset: builtin, vwe-bench, hf://OWNER/NAME or a folder. By default there is none, and every
    case is generated."""
    types: tuple[QueryTypeName, ...] = ()
    """Types of query to take from the dataset. By default, all that have a reward or, for SFT, a
    solution. hard stands for the six types of the hard split, which need fresh."""
    levels: tuple[Level, ...] = ()
    """Levels of the hard types to take. By default, all that the views can show."""
    referents: tuple[ReferentName, ...] = ()
    """Take only the dataset's queries whose every step picks its object or place in one of these
    ways."""
    min_objects: int | None = Field(default=None, ge=0)
    """Leave out the dataset's cases whose initial map has fewer elements than this."""
    max_objects: int | None = Field(default=None, ge=0)
    """Leave out the dataset's cases whose initial map has more elements than this."""
    max_edits: int | None = Field(default=None, ge=1)
    """Leave out the dataset's precise edits that have more steps than this."""
    fresh: bool = False
    """Train on endless new requests about the worlds in a built dataset's training splits."""
    share_worlds: bool = False
    """With fresh, let GRPO use the sft split's worlds as well as the rl split's."""
    new_worlds: bool = False
    """With fresh, lay out new worlds from the dataset's themes too, and word precise edits in more
    ways, so that neither is memorised."""
    curriculum: str | None = None
    """Rule that chooses how often training draws each type, level and size of world: uncertain, or
    your own as FILE.py:FUNCTION. Give an option of it as --data.curriculum-options.NAME VALUE."""
    curriculum_options: Options = {}

    @property
    def may_search(self) -> bool:
        """Whether the policy gets a search tool. A generated case names its assets itself."""
        return bool(self.source)


class TrainConfig(Settings):
    """Every setting of a training run.

    It is frozen. Get one from `load_config`, and a changed copy from `with_overrides`. `vwjax train
    --help` describes the settings in each table.
    """

    version: Literal[1] = 1
    """Version of the config format."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seed for the first weights, the training cases and sampling."""
    assets: Path | None = None
    """Library from `vwjax assets import` to generate worlds from, in place of the built-in
    assets."""
    max_reply_tokens: int = Field(default=24, ge=1)
    """Maximum number of tokens in one reply."""
    max_episode_tokens: int = Field(default=8192, ge=2)
    """Maximum number of tokens in an episode. It ends at the last observation that fits whole."""
    max_prompt_tokens: int | None = Field(default=None, ge=1)
    """Maximum number of tokens in a first prompt. A longer query is counted as skipped: it is not
    trained on, and an evaluation scores its unedited world."""
    micro_batch: int = Field(default=4, ge=1)
    """Number of rows that a device reads at once. A row is one episode, or a pack of them."""
    sampler_batch: int = Field(default=8, ge=1)
    """Number of cases whose rollouts the in-process sampler decodes together."""
    checkpoint_every: int = Field(default=50, ge=1)
    """Number of steps between checkpoints. The end of each stage is saved too."""
    keep_checkpoints: PositiveInt | Literal["best", "all"] = 2
    """Checkpoints to keep: the last so many, all, or the best on validation and the last two. The
    end of each stage is always kept."""
    start_from: str | None = None
    """Another run whose weights this one begins with, as RUN, RUN@STEP or pretrained:reasoning.
    The warm-up is left out, and the settings under model must be that run's."""
    data: DataSettings = DataSettings()
    episode: EpisodeSettings = EpisodeSettings(
        max_turns=2,
        max_calls=4,
        room=2,
        width=64,
        height=64,
        map_columns=("x", "y"),
        state_limits=False,
    )
    model: ModelSettings = ModelSettings()
    learner: LearnerSettings = LearnerSettings()
    vllm: VllmSettings = VllmSettings()
    warmup: WarmupSettings = WarmupSettings()
    sft: SftSettings = SftSettings()
    grpo: GrpoSettings = GrpoSettings()
    eval: EvalSettings = EvalSettings()
    judge: JudgeSettings = JudgeSettings()
    log: LogSettings = LogSettings()

    @field_validator("episode", mode="before")
    @classmethod
    def _without_limits(cls, episode: object) -> object:
        """Gives training's default for `state_limits` to a table that lacks the key, as a stored
        run's may."""
        return {"state_limits": False} | episode if isinstance(episode, dict) else episode

    @property
    def addresses(self) -> Addresses:
        """The settings that may name a user's code, each with its value."""
        parts = {f"grpo.{key}": getattr(self.grpo, key) for key in ("loss", "advantage", "reward")}
        parts["data.curriculum"] = self.data.curriculum
        tasks = [("data.task", each.task) for each in self.data.tasks]
        return [*(each for each in parts.items() if each[1]), *tasks, *self.episode.addresses]

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        data, episode, vllm = self.data, self.episode, self.vllm
        problems = {
            f"episode.width and episode.height must be multiples of {_IMAGE_TOKEN_SIDE}": (
                not self.model.pretrained
                and any(side % _IMAGE_TOKEN_SIDE for e in every_episode(self) for side in e.size)
            ),
            "warmup.steps must be 0 with model.pretrained": (
                self.model.pretrained and self.warmup.steps
            ),
            "model.experts_per_token must not exceed model.experts": (
                0 < self.model.experts < self.model.experts_per_token
            ),
            "with experts, model.width must be neither model.mlp_width nor twice it": (
                self.model.experts and self.model.width / self.model.mlp_width in (1, 2)
            ),
            "a dataset has its own assets; give `assets` to `vwjax data build`": (
                self.data.source and self.assets
            ),
            "data.types, levels, referents, min_objects, max_objects, max_edits and fresh need "
            "data.source, as does eval.split": (
                not data.source
                and (
                    (data.types or data.levels or data.referents or data.fresh)
                    or (data.min_objects, data.max_objects, data.max_edits, self.eval.split)
                    != (None, None, None, "test")
                )
            ),
            "to train on the hard split's types, set data.fresh": (
                {HARD, *HARD_TYPES} & {*data.types}
                and not data.fresh
                and (self.sft.steps or self.grpo.steps)
            ),
            "data.share_worlds and data.new_worlds need data.fresh": (
                (data.share_worlds or data.new_worlds) and not data.fresh
            ),
            "sft.requests_a_world needs data.fresh and episode.request_last": (
                self.sft.requests_a_world > 1 and not (data.fresh and episode.request_last)
            ),
            "data.curriculum takes no sft.queries or grpo.queries": (
                data.curriculum and (self.sft.queries or self.grpo.queries)
            ),
            "sft.reasoning is the oracle's, so it takes no other sft.teacher or sft.trajectories": (
                self.sft.reasoning == "worked"
                and (self.sft.teacher != "oracle" or self.sft.trajectories)
            ),
            "sft.teacher has no use with sft.trajectories": (
                self.sft.teacher != "oracle" and self.sft.trajectories
            ),
            "judge.model needs data.source, as generated cases are all verified": (
                self.judge.model and not self.data.source
            ),
            "grpo.overlap needs vllm.urls or vllm.environment": (
                self.grpo.overlap and not self.vllm.is_used
            ),
            "model.heads must be a multiple of model.key_value_heads": self.model.heads
            % self.model.key_value_heads,
            "grpo.prompts must be a multiple of grpo.updates": self.grpo.prompts
            % self.grpo.updates,
            "data.edits must not exceed data.objects, episode.room or an episode's calls": (
                data.edits > data.objects
                or data.most_edits > min(episode.max_calls * episode.max_turns, episode.room)
            ),
            "data.source takes no data.task, task_options or mix": (
                data.source and (data.task != "edits" or data.task_options or data.mix)
            ),
            "data.task sight or crowded takes no assets, data.edits or vwe dialect": (
                data.names & {"sight", "crowded"}
                and (self.assets or data.edits > 1 or episode.tool_dialect.edits_json)
            ),
            "keep_checkpoints best needs eval.every": (
                self.keep_checkpoints == "best" and not self.eval.every
            ),
            "grpo.shuffle_rewards needs a grpo.credit of outcome": (
                self.grpo.shuffle_rewards and self.grpo.credit == "turn"
            ),
            "vllm.gpus must name vllm.tensor_parallel GPUs for each of vllm.servers": (
                len(vllm.gpus) not in (0, vllm.servers * vllm.tensor_parallel)
            ),
            "vllm.ports must give one for each of vllm.servers": (
                len(vllm.ports) not in (0, vllm.servers)
            ),
        }
        if found := [message for message, present in problems.items() if present]:
            raise ValueError("; ".join(found))
        return self


def episode_at(config: TrainConfig, stage: Literal["sft", "grpo"], step: int) -> EpisodeSettings:
    """Returns the episode settings for a training step, which counts from 0."""
    phases = [phase for phase in getattr(config, stage).view_schedule if step < phase.until_step]
    own = {"rules": config.grpo.rules} if stage == "grpo" and config.grpo.rules else {}
    if phases:
        first = min(phases, key=lambda phase: phase.until_step)
        own |= first.model_dump(exclude={"until_step"}, exclude_none=True)
    return config.episode.model_copy(update=own)


def every_episode(config: TrainConfig) -> list[EpisodeSettings]:
    """Returns the run's episode settings, and each variant of them that a view schedule makes."""
    sft = (episode_at(config, "sft", each.until_step - 1) for each in config.sft.view_schedule)
    grpo = (episode_at(config, "grpo", each.until_step - 1) for each in config.grpo.view_schedule)
    return [config.episode, *sft, *grpo]


def most_images(config: TrainConfig) -> int:
    """Returns the largest number of images that one prompt can hold."""
    turns = 1 if config.episode.latest_images_only else config.episode.max_turns
    views = [each.images for each in every_episode(config)]
    stored = len(VIEWS) * bool(config.sft.trajectories)
    return turns * (max(*views, stored) + most_pictures(config.episode))


def load_config(preset: str | Path = "demo") -> TrainConfig:
    """Reads a training config. Keys that it leaves out keep their defaults.

    Args:
        preset: The name of a preset, such as `demo` or `paper-8b`, or the path of a TOML file.

    Raises:
        InputError: If there is no such preset, or a key is unknown or has a wrong value.
    """
    return load_preset(TrainConfig(), preset)
