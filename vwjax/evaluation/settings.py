"""What an evaluation plays, and how."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from vwjax.agent.policies.scaffolds import ScaffoldName
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.opening import GENERATED, GENERATED_SIGHT, lasting_name
from vwjax.utils.settings import Settings


class Sampling(Settings):
    temperature: float = Field(default=0.2, ge=0)
    max_tokens: int = Field(default=16_000, ge=1)
    """In a reply."""
    concurrency: int = Field(default=8, ge=1, le=1024)
    """Requests to a server at once."""
    timeout_s: float = Field(default=600, gt=0)
    retries: int = Field(default=4, ge=0)


class Generator(Settings):
    """What `--data generated` makes. By default, the cases of the policy's run or the preset."""

    task: Literal["edits", "sight", "crowded"] = "edits"
    objects: int = Field(default=6, ge=1, le=512)
    edits: int = Field(default=1, ge=1, le=4)
    assets: Path | None = None
    cases: int = Field(default=512, ge=1)


class EvalConfig(Settings):
    version: Literal[1] = 1
    """Of this format."""
    policy: str = "oracle"
    """oracle, flawed, noop, random, cheat:NAME, a training run's folder, gemini:MODEL,
    openai:MODEL[@URL] or vllm:MODEL@URL."""
    scaffold: ScaffoldName | None = None
    name: str | None = None
    """What reports call it. By default, the policy."""
    data: str = "builtin"
    """builtin, vwe-bench, hf://OWNER/NAME, a folder, or generated. A run's own by default."""
    split: str = "test"
    types: str = "all"
    """verified, unverified, all, or types of query with commas between."""
    max_objects: int | None = Field(default=None, ge=0)
    """Leaves out a dataset's cases whose initial map has more elements."""
    max_edits: int | None = Field(default=None, ge=1)
    """Leaves out a dataset's precise edits that have more steps."""
    limit: int | None = Field(default=None, ge=1)
    """Plays only the first so many cases."""
    samples: int = Field(default=1, ge=1, le=1024)
    """Rollouts a case, for pass@k."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    both_rules: bool = True
    """Also scores under the rule set that episode.rules does not name."""
    episode: EpisodeSettings = EpisodeSettings(width=1280, height=720, room=128)
    sampling: Sampling = Sampling()
    generator: Generator = Generator()

    @property
    def label(self) -> str:
        policy = self.policy.partition("@http")[0]
        return self.name or (f"{policy} + {self.scaffold}" if self.scaffold else policy)

    @property
    def library(self) -> str:
        """Whose assets its cases use, as `library_named` takes it from any working directory."""
        if self.data != GENERATED:
            return lasting_name(self.data)
        if self.generator.assets:
            return lasting_name(str(self.generator.assets))
        return GENERATED_SIGHT if self.generator.task == "sight" else GENERATED

    @property
    def rule_sets(self) -> list[str]:
        others = {"strict": ["vwe"], "vwe": ["strict"]}[self.episode.rules]
        return [self.episode.rules, *(others if self.both_rules else ())]
