"""What an evaluation plays, and how."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from vwjax.agent.policies.scaffolds import ScaffoldName
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.opening import GENERATED, GENERATED_SIGHT, lasting_name
from vwjax.utils.settings import Settings


class Sampling(Settings):
    """How the policy's replies are sampled."""

    temperature: float = Field(default=0.2, ge=0)
    """Sampling temperature. 0 takes the likeliest token."""
    max_tokens: int = Field(default=16_000, ge=1)
    """Maximum number of tokens in one reply."""
    concurrency: int = Field(default=8, ge=1, le=1024)
    """Number of requests that are sent to a server at once."""
    timeout_s: float = Field(default=600, gt=0)
    """Seconds to wait for a reply."""
    retries: int = Field(default=4, ge=0)
    """Number of times that a failed request is tried again."""


class Generator(Settings):
    """The cases that `--data generated` makes. By default, they match the policy's run or the
    preset."""

    task: Literal["edits", "sight", "crowded"] = "edits"
    """Kind of generated case, as data.task in training."""
    objects: int = Field(default=6, ge=1, le=512)
    """Number of objects in each world."""
    edits: int = Field(default=1, ge=1, le=4)
    """Number of edits in each request."""
    assets: Path | None = None
    """Library from `vwjax assets import` to use in place of the built-in assets."""
    cases: int = Field(default=512, ge=1)
    """Number of cases, unless --limit is given."""


class EvalConfig(Settings):
    version: Literal[1] = 1
    """Version of the settings format."""
    policy: str = "oracle"
    """Policy to evaluate: oracle, flawed, noop, random, cheat:NAME, a training run's folder,
    gemini:MODEL, openai:MODEL[@URL] or vllm:MODEL@URL."""
    scaffold: ScaffoldName | None = None
    """Agent scaffold from the paper, which adds advice and a critic to the policy."""
    name: str | None = None
    """Name of this evaluation in reports. By default, it is the policy."""
    data: str = "builtin"
    """Dataset: builtin, vwe-bench, hf://OWNER/NAME, a folder, or generated. A training run's
    default is its own data."""
    split: str = "test"
    """Split of the dataset to play."""
    types: str = "all"
    """Queries to play: verified, unverified, all, or a comma-separated list of query types."""
    max_objects: int | None = Field(default=None, ge=0)
    """Leave out the dataset's cases whose initial map has more elements than this."""
    max_edits: int | None = Field(default=None, ge=1)
    """Leave out the dataset's precise edits that have more steps than this."""
    limit: int | None = Field(default=None, ge=1)
    """Play only this many cases, from the start of the split."""
    samples: int = Field(default=1, ge=1, le=1024)
    """Number of rollouts for each case. More than one also gives pass@k."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seed for the policies that are sampled in this process."""
    both_rules: bool = True
    """Also score under the other rule set, beside episode.rules."""
    episode: EpisodeSettings = EpisodeSettings(width=1280, height=720, room=128)
    sampling: Sampling = Sampling()
    generator: Generator = Generator()

    @property
    def label(self) -> str:
        policy = self.policy.partition("@http")[0]
        return self.name or (f"{policy} + {self.scaffold}" if self.scaffold else policy)

    @property
    def library(self) -> str:
        """The name of the library that its cases use, valid from any working directory."""
        if self.data != GENERATED:
            return lasting_name(self.data)
        if self.generator.assets:
            return lasting_name(str(self.generator.assets))
        return GENERATED_SIGHT if self.generator.task == "sight" else GENERATED

    @property
    def rule_sets(self) -> list[str]:
        others = {"strict": ["vwe"], "vwe": ["strict"]}[self.episode.rules]
        return [self.episode.rules, *(others if self.both_rules else ())]
