"""What an evaluation plays, and how."""

from typing import Literal

from pydantic import Field

from vwjax.agent.policies.scaffolds import ScaffoldName
from vwjax.agent.settings import EpisodeSettings
from vwjax.clients.chat import ImageDetail
from vwjax.data.opening import GENERATED, lasting_name
from vwjax.data.sources.settings import Generator
from vwjax.rl.run.shipped import PREFIX
from vwjax.utils.parts import Options
from vwjax.utils.plugins import Addresses, file_of
from vwjax.utils.settings import Settings

SERVICES = ("gemini:", "openai:", "openai-responses:", "vllm:")


def is_users_policy(policy: str) -> bool:
    """Whether a policy has the form `FILE.py:CLASS`, or `MODULE:CLASS` for a module that exists."""
    if policy.startswith((*SERVICES, "cheat:", PREFIX)):
        return False
    return policy.rpartition(":")[0].endswith(".py") or file_of(policy) is not None


class Sampling(Settings):
    """How the policy's replies are sampled."""

    temperature: float | None = Field(default=0.2, ge=0)
    """Sampling temperature. 0 takes the likeliest token. None leaves it to the model, as some
    hosted models require."""
    reasoning_effort: str | None = None
    """How hard a hosted model thinks, such as low or high. By default, as its service chooses."""
    image_detail: ImageDetail = "auto"
    """Resolution at which a hosted model reads images. The released sampler uses low."""
    max_tokens: int = Field(default=16_000, ge=1)
    """Maximum number of tokens in one reply."""
    concurrency: int = Field(default=8, ge=1, le=1024)
    """Number of requests that are sent to a server at once."""
    timeout_s: float = Field(default=600, gt=0)
    """Seconds to wait for a reply."""
    retries: int = Field(default=4, ge=0)
    """Number of times that a failed request is tried again."""


class EvalConfig(Settings):
    version: Literal[1] = 1
    """Version of the settings format."""
    policy: str = "oracle"
    """Policy to evaluate: oracle, worked (the oracle with worked reasoning), flawed, noop,
    random, cheat:NAME, a training run as RUN or RUN@STEP, pretrained:reasoning, gemini:MODEL,
    openai:MODEL[@URL], openai-responses:MODEL[@URL], vllm:MODEL@URL, or your own as FILE.py:CLASS.
    Give an option of your own as --policy-options.NAME VALUE."""
    policy_options: Options = {}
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
    """Queries to play: verified, unverified, hard, all, or query types with commas between."""
    levels: str | None = None
    """Levels of hard queries to play, from 1 to 5, with commas between. By default, all."""
    referents: str | None = None
    """Play only the queries whose every step picks its object or place in one of these ways, such
    as nearest,between."""
    min_objects: int | None = Field(default=None, ge=0)
    """Leave out the dataset's cases whose initial map has fewer elements than this."""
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
    control: Literal["blank", "swapped"] | None = None
    """Show the policy blank images, or another case's, in place of its own. `vwjax report` gives
    the loss beside an evaluation of the same policy with no control."""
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
        own = self.generator.own_library
        return lasting_name(str(own().source if own else self.generator.assets or GENERATED))

    @property
    def addresses(self) -> Addresses:
        """The settings that may name a user's code, each with its value."""
        tasks = self.generator.tasks if self.data == GENERATED else ()
        policy = [("policy", self.policy)] if is_users_policy(self.policy) else []
        return [
            *policy,
            *(("generator.task", each.task) for each in tasks),
            *self.episode.addresses,
        ]

    @property
    def rule_sets(self) -> list[str]:
        others = {"strict": ["vwe"], "vwe": ["strict"]}[self.episode.rules]
        return [self.episode.rules, *(others if self.both_rules else ())]
