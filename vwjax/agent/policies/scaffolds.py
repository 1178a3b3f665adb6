"""The three scaffolds that the paper compares. Each is advice in the system prompt, and a critic
whose words are added to every observation that has views. Nothing parses those words."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Literal

from vwjax.agent.calls import after_thought
from vwjax.agent.episode import Episode, Observation, Policy, Reply, replies_of

ScaffoldName = Literal["sceneweaver", "sage", "sceneassistant"]

_CRITIC = "You review a 3D world that another agent is building for a user. You have no tools. "


@dataclass(frozen=True)
class Scaffold:
    max_turns: int
    advice: str
    critic: str


SCAFFOLDS: dict[ScaffoldName, Scaffold] = {
    "sceneweaver": Scaffold(
        10,
        "A critic grades the world each turn. Mend one problem a turn, and physical ones first. If "
        "a remedy fails, try another kind. If an edit made things worse, undo it with the tools.",
        "Grade its realism, functionality, layout and completion, each from 0 to 10. Say whether "
        "anything collides, floats or is at a wrong height. End with the one worst problem, and "
        "the tool that would mend it.",
    ),
    "sage": Scaffold(
        8,
        "A critic gives a visual verdict and a physics verdict each turn. Fill an empty world "
        "first. Then mend the physics, by moving objects or swapping them for smaller ones, and "
        "then the looks. Stop once the world is not empty and both verdicts are satisfied.",
        "Give two verdicts, each satisfied or not. Visual: which objects to add, remove or adjust. "
        "Physics: which objects, going by the views, collide, float or would topple.",
    ),
    "sceneassistant": Scaffold(
        20,
        "A critic reviews the world each turn. Add objects in one turn and adjust them in another, "
        "never both at once. To copy an object, add it again. To resize one, replace it.",
        "Say whether you are satisfied. Then list what is wrong with each object, what is missing, "
        "what is redundant, and what to work on next.",
    ),
}


@dataclass(frozen=True)
class Scaffolded:
    scaffold: Scaffold
    actor: Policy
    critic: Policy  # the same model, without tools

    def respond(self, episodes: Sequence[Episode]) -> list[Reply | Future[Reply]]:
        for episode in episodes:
            episode.system_prompt += "" if episode.replies else f"\n{self.scaffold.advice}"
        reviewed = [episode for episode in episodes if len(episode.observations[-1].views)]
        answers = replies_of(self.critic, list(map(self._question, reviewed)))
        failed: dict[Episode, Reply] = {}
        for episode, answer in zip(reviewed, answers, strict=True):
            critique = answer.result() if isinstance(answer, Future) else answer
            if critique.failure:
                failed[episode] = critique
                continue
            seen = episode.observations[-1]
            text = f"{seen.text}\nCritic: {after_thought(critique.text).strip()}"
            episode.observations[-1] = replace(
                seen, text=text, images_at=len(seen.round_images()[0])
            )
            episode.critiques.append(critique)
        acting = [episode for episode in episodes if episode not in failed]
        replies = iter(replies_of(self.actor, acting))
        return [failed.get(episode) or next(replies) for episode in episodes]

    def _question(self, episode: Episode) -> Episode:
        """Returns the one-turn episode that the critic is shown. The critic has no memory, so a
        later observation is given the request again."""
        seen = episode.observations[-1]
        asked = f"The user's request: {episode.case.request}\n" if episode.replies else ""
        at = None if seen.images_at is None else len(asked) + seen.images_at
        shown: Observation = replace(seen, text=asked + seen.text, images_at=at)
        system = _CRITIC + self.scaffold.critic
        return replace(episode, system_prompt=system, observations=[shown], replies=[])
