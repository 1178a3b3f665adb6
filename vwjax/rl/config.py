"""A training run's settings: defaults, under a TOML preset, under flags."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from vwjax.agent.settings import EpisodeSettings, Settings
from vwjax.errors import InputError, describe, located
from vwjax.files import read_text

IMAGE_TOKEN_SIDE = 32


class DataSettings(Settings):
    objects: int = Field(default=6, ge=1, le=512)
    """In each generated world."""
    edits: int = Field(default=1, ge=1, le=4)
    """In each request."""


class ModelSettings(Settings):
    """A Qwen3-VL with random weights and a head size of 32."""

    width: int = Field(default=64, ge=8)
    layers: int = Field(default=3, ge=1)
    heads: int = Field(default=4, ge=1)
    key_value_heads: int = Field(default=2, ge=1)
    mlp_width: int = Field(default=128, ge=8)
    vision_width: int = Field(default=32, ge=32, multiple_of=32)
    vision_layers: int = Field(default=1, ge=1)


class StageSettings(Settings):
    steps: int = Field(ge=0)
    learning_rate: float = Field(gt=0)
    """The peak, reached over `ramp_steps`. It then falls in a line."""
    ramp_steps: int = Field(default=10, ge=1)
    final_rate_share: float = Field(default=1.0, ge=0, le=1)
    """The last step's learning rate, over the peak."""

    def rate_at(self, step: int) -> float:
        decay = 1 - (1 - self.final_rate_share) * step / max(self.steps - 1, 1)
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


class GrpoSettings(StageSettings):
    steps: int = Field(default=280, ge=0)
    learning_rate: float = Field(default=1e-3, gt=0)
    final_rate_share: float = Field(default=0.2, ge=0, le=1)
    prompts: int = Field(default=16, ge=1)
    """Queries a step."""
    group_size: int = Field(default=8, ge=2)
    """Rollouts a query."""
    updates: int = Field(default=1, ge=1)
    """Optimiser updates a step, each on its share of the groups."""
    temperature: float = Field(default=1.0, gt=0)
    clip: float = Field(default=0.2, gt=0)
    kl_weight: float = Field(default=0.1, ge=0)
    """Nothing else stops replies from running on after their calls, and 0.01 is too weak to."""
    shuffle_rewards: bool = False
    """A control: deals each group's rewards out at random, which should teach nothing."""


class EvalSettings(Settings):
    cases: int = Field(default=512, ge=1)
    """From the test split, which is the same whatever the seed."""
    temperature: float = Field(default=0.0, ge=0)
    """0 takes the likeliest token."""


class TrainConfig(Settings):
    version: Literal[1] = 1
    """Of this format."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    assets: Path | None = None
    """A library from `vwjax assets import`, to build worlds from in place of the built-in one."""
    max_reply_tokens: int = Field(default=24, ge=1)
    micro_batch: int = Field(default=4, ge=1)
    """Distinct episodes that the learner reads at once. On a CPU, few are fastest."""
    sampler_batch: int = Field(default=8, ge=1)
    """Distinct prompts that the sampler reads at once."""
    checkpoint_every: int = Field(default=50, ge=1)
    """Steps. The end of a stage is saved too."""
    data: DataSettings = DataSettings()
    episode: EpisodeSettings = EpisodeSettings(
        max_turns=2, max_calls=4, room=2, width=64, height=64, map_columns=("x", "y")
    )
    model: ModelSettings = ModelSettings()
    warmup: WarmupSettings = WarmupSettings()
    sft: SftSettings = SftSettings()
    grpo: GrpoSettings = GrpoSettings()
    eval: EvalSettings = EvalSettings()

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        problems = {
            f"episode.width and episode.height must be multiples of {IMAGE_TOKEN_SIDE}": any(
                side % IMAGE_TOKEN_SIDE for side in self.episode.size
            ),
            "model.heads must be a multiple of model.key_value_heads": self.model.heads
            % self.model.key_value_heads,
            "grpo.prompts must be a multiple of grpo.updates": self.grpo.prompts
            % self.grpo.updates,
            "data.edits must not exceed data.objects, episode.max_calls or episode.room": (
                self.data.edits > min(self.data.objects, self.episode.max_calls, self.episode.room)
            ),
        }
        if found := [message for message, present in problems.items() if present]:
            raise ValueError("; ".join(found))
        return self


def preset_names() -> list[str]:
    files = resources.files("vwjax.configs").iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml"))


def load_config(preset: str | Path = "demo") -> TrainConfig:
    """Reads a preset by name, or a TOML file. Keys that it leaves out keep their defaults."""
    if isinstance(preset, str) and preset in preset_names():
        text = (resources.files("vwjax.configs") / f"{preset}.toml").read_text("utf-8")
    elif Path(preset).exists():
        text = read_text(Path(preset))
    else:
        raise InputError(f"{preset}: no such file, and the presets are {', '.join(preset_names())}")
    with located(preset):
        try:
            return with_overrides(TrainConfig(), tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"not valid TOML: {error}") from None


def with_overrides(config: TrainConfig, overrides: dict[str, Any]) -> TrainConfig:
    try:
        return TrainConfig.model_validate(_merged(config.model_dump(), overrides))
    except ValidationError as error:
        raise InputError(describe(error)) from None


def _merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merged(base.get(key), value) for key, value in override.items()}
