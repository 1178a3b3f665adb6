"""What the verifier makes of an episode's worlds along the way. The episodes are of one batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.observations import number_text
from vwjax.sim.world import World, stack_together, unstack
from vwjax.verifier.criteria import stack_criteria
from vwjax.verifier.verdict import Verdict, faults_of
from vwjax.verifier.verify import verify_batch

_FAULTS_SHOWN = 32


def worlds_at(episodes: Sequence[Episode], turn: int) -> tuple[World, World]:
    """The initial worlds and those of `turn`. An episode that has ended repeats its last."""
    latest = [each.worlds[min(turn, len(each.worlds) - 1)] for each in episodes]
    return stack_together([each.worlds[0] for each in episodes], latest)


def verdicts_at(episodes: Sequence[Episode], turn: int) -> list[Verdict]:
    criteria = stack_criteria([each.case.criteria for each in episodes])
    verdicts = verify_batch(*worlds_at(episodes, turn), criteria, episodes[0].settings.rule_set)
    return [
        verdict.replace(passed=verdict.passed[: len(episode.case.criteria.kind)])
        for episode, verdict in zip(episodes, unstack(verdicts), strict=True)
    ]


def faults_text(episode: Episode, verdict: Verdict) -> str:
    """Of its latest world. It says nothing of criteria or scope, which would give the answer."""
    world: Any = episode.worlds[-1]

    def label(slot: int) -> str:
        name = episode.case.catalog.name(int(world.name[slot]))
        if episode.settings.dialect == "paper":
            return f"{name} {world.instance_id[slot]}"
        return f"{name} at {' '.join(map(number_text, world.position[slot].tolist()))}"

    parts = []
    for fault, mask in faults_of(verdict).items():
        if slots := np.flatnonzero(mask).tolist():
            more = f" and {len(slots) - _FAULTS_SHOWN} more" * (len(slots) > _FAULTS_SHOWN)
            parts.append(f"{fault} {', '.join(map(label, slots[:_FAULTS_SHOWN]))}{more}")
    return f"Faults: {'; '.join(parts) or 'none'}"
