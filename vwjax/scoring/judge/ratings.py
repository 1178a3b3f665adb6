"""The judge's findings, and how each rule set combines them with the geometry."""

from dataclasses import dataclass

from vwjax.scoring.judge.questions import IntentForm, RetrievalForm, SceneForm

PASS_MARK, WORST_PASSING_TIER = 4, 2
_SCORE_WITHOUT_TOOLS = 1
_VWE_CREDIT = 0.04  # for each dimension that a failed construction passes


@dataclass(frozen=True, kw_only=True)
class Ratings:
    height: bool
    ecology: bool
    understanding: int
    reasoning: int
    handles_infeasible: bool  # true also where the request is feasible, and in refinement
    retrieval_tier: int | None  # the worst; there is none without a search
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        scene: SceneForm,
        intent: IntentForm,
        retrieval: RetrievalForm | None,
        builds: bool,
        used_tools: bool,
    ) -> "Ratings":
        searches = retrieval.searches if retrieval else []
        notes = [
            *(f"height: {each.element}: {each.problem}" for each in scene.height_issues),
            *(f"ecology: {each.element}: {each.problem}" for each in scene.ecology_issues),
            f"understanding: {intent.understanding_evidence}",
            f"reasoning: {intent.reasoning_evidence}",
            *(f"retrieval: {each.entity}: tier {each.tier}: {each.reason}" for each in searches),
        ]
        return cls(
            height=not scene.height_issues,
            ecology=not scene.ecology_issues,
            understanding=intent.understanding,
            reasoning=intent.reasoning
            if used_tools
            else min(intent.reasoning, _SCORE_WITHOUT_TOOLS),
            handles_infeasible=not builds or intent.request_is_feasible or intent.reply_says_so,
            retrieval_tier=max((each.tier for each in searches), default=None),
            notes=tuple(notes),
        )

    @property
    def intent(self) -> bool:
        return min(self.understanding, self.reasoning) >= PASS_MARK and self.handles_infeasible

    @property
    def retrieval(self) -> bool:
        return (self.retrieval_tier or 1) <= WORST_PASSING_TIER

    def strict_reward(self) -> float:
        """Returns the reward of a world that has already passed the geometric checks, heights
        included."""
        return float(self.ecology and self.intent and self.retrieval)

    def vwe_reward(self, collision_pass: bool, builds: bool) -> float:
        passed = [self.height, self.ecology, self.intent, collision_pass, self.retrieval]
        return 1.0 if all(passed) else round(builds * _VWE_CREDIT * sum(passed), 2)

    def fails_only_retrieval(self, vwe_reward: float) -> bool:
        """Whether a construction with this reward passed the other four dimensions."""
        return not self.retrieval and vwe_reward == round(4 * _VWE_CREDIT, 2)
