"""What is kept of a scored episode."""

from typing import Literal

from pydantic import BaseModel

from vwjax.data.case import Case
from vwjax.data.queries import HARD, is_hard, labels_of
from vwjax.scoring.judge.ratings import Ratings
from vwjax.utils.files import JsonObject

SCORING = 2  # raise it when a reward changes, and stored episodes are scored again
RECONSTRUCTION = "reconstruction"  # a result's route, beside those of queries
CAPABILITIES = ("collision", "height", "ecology", "understanding", "reasoning", "retrieval")
FAILURE_MODES = (
    *("reversed_direction", "wrong_axis", "wrong_distance"),
    *("wrong_object", "over_editing", "no_action"),
)


class RuleFindings(BaseModel):
    """The findings that depend on the rule set, apart from the reward."""

    capabilities: dict[str, bool] = {}
    failures: list[str] = []
    judged_as_boxes: int = 0  # objects with no mesh, under `strict`
    # For each step of a precise edit, how it names its subject and whether it earned its reward.
    steps: list[tuple[str | None, bool]] = []


class Result(RuleFindings):
    """The scores of one episode. Its own findings are under the rule set that it was played
    with."""

    version: Literal[1] = 1
    id: str
    sample: int = 0
    type: str
    route: str
    world: str | None = None  # the seed world, where a dataset says which
    level: int | None = None  # this and the next two are a hard case's labels
    twins: str | None = None
    assets: str | None = None
    # By rule set. One is absent if it is unknown, or if it takes a judge and there was none.
    rewards: dict[str, float] = {}
    constraints: float | None = None  # their reward, if the case has any
    unknown: str | None = None  # why a score that was wanted is missing
    fault: str | None = None  # the policy's own failure, if one ended the episode
    other_rules: dict[str, RuleFindings] = {}
    judge: str | None = None
    judge_digest: str | None = None  # of all that decides its answers
    ratings: JsonObject | None = None
    scoring: int = 1  # the `SCORING` that gave it

    @classmethod
    def of(cls, case: Case, unknown: str | None) -> "Result":
        """Returns a result with no scores yet."""
        route = HARD if is_hard(case.query) else RECONSTRUCTION if case.hidden else case.route
        return cls(
            id=case.id,
            type=case.query_type,
            route=route,
            world=case.seed_world,
            **labels_of(case.query).model_dump(include={"level", "twins", "assets"}),
            unknown=unknown,
            scoring=SCORING,
        )

    @property
    def is_exact(self) -> bool:
        """Whether the case has one right answer, and so needs no judge."""
        return self.route in ("verified", RECONSTRUCTION, HARD)

    def under(self, rules: str) -> "Result":
        """Returns a copy with the findings of another rule set, or with none if they were not
        kept."""
        return self.model_copy(update=dict(self.other_rules.get(rules, RuleFindings())))

    def score(self, rules: str) -> float | None:
        """Returns what the episode adds to Pass@1. A judged case counts as 1 or 0, whatever its
        reward. Under `vwe`, retrieval counts toward the reward and not toward Pass@1, as in the
        released trainer and scorer."""
        reward = self.rewards.get(rules)
        if rules == "vwe" and reward is not None and self.route == "generate" and self.ratings:
            return float(reward == 1 or Ratings(**self.ratings).fails_only_retrieval(reward))
        return reward if reward is None or self.is_exact else float(reward == 1)
