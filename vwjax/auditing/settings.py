"""What an audit searches, and for how long."""

from pydantic import Field

from vwjax.agent.settings import EpisodeSettings
from vwjax.data.sources.settings import Generator
from vwjax.utils.parts import Options
from vwjax.utils.settings import Settings
from vwjax.verifier.rules import RulesName, StrictRules


class AuditSettings(Settings):
    minutes: float = Field(default=10, gt=0, le=24 * 60)
    """Time to search for. Opening the cases and drawing the page take two minutes more."""
    rounds: int | None = Field(default=None, ge=1)
    """Search for this many rounds in place of --minutes, so that a seed always gives one result."""
    seed: int = Field(default=0, ge=0)
    """Seed for the choice of cases and for the search."""
    split: str | None = None
    """Split to take cases from. By default they come from all of them."""
    types: str = "all"
    """Queries to audit: verified, unverified, hard, all, or query types with commas between."""
    cases: int = Field(default=270, ge=2)
    """Number of cases of each type. A blind answer is found on a third, and scored on the rest."""
    max_objects: int = Field(default=96, ge=1)
    """Leave out a dataset's cases that have more objects than this, which are slow to score."""
    rules: RulesName = "strict"
    """Rule set that gives a precise edit its reward."""
    strict: StrictRules = StrictRules()
    """Thresholds of the strict rules."""
    criteria: tuple[str, ...] = ()
    """Your own criteria that the cases use, each as FILE.py:CLASS."""
    reward: str | None = None
    """Your own reward function, as FILE.py:FUNCTION, in the form that grpo.reward takes. Give an
    option of it as --reward-options.NAME VALUE."""
    reward_options: Options = {}
    generator: Generator = Generator()

    @property
    def episode(self) -> EpisodeSettings:
        """The settings under which the oracle plays, and answers are scored."""
        rules = {"rules": self.rules, "strict": self.strict, "criteria": self.criteria}
        limits = {"max_turns": 64, "max_calls": 256, "room": 64}
        return EpisodeSettings.model_validate(
            {"views": (), "retriever": "lexical"} | rules | limits
        )
