"""Verifies the worlds that episodes pass through. The episodes must be of one batch."""

from collections.abc import Sequence

from vwjax.agent.episode import Episode
from vwjax.agent.observations import number_text
from vwjax.data.own_criteria import verify_cases
from vwjax.sim.world import World
from vwjax.verifier.faults import clauses_by_kind, measure_faults
from vwjax.verifier.verdict import Verdict

_FAULTS_SHOWN = 32


def worlds_at(episodes: Sequence[Episode], turn: int) -> tuple[list[World], list[World]]:
    """Returns the initial worlds and those of `turn`. An ended episode repeats its last."""
    latest = [each.worlds[min(turn, len(each.worlds) - 1)] for each in episodes]
    return [each.worlds[0] for each in episodes], latest


def verdicts_at(episodes: Sequence[Episode], turn: int) -> list[Verdict]:
    cases, rules = [each.case for each in episodes], episodes[0].settings.rule_set
    return verify_cases(cases, *worlds_at(episodes, turn), rules).verdicts


def faults_text(episode: Episode, verdict: Verdict) -> str:
    """Lists the physical faults of the latest world. It says nothing of criteria or scope, which
    would give the answer away."""
    world = episode.worlds[-1]

    def label(slot: int) -> str:
        name = episode.case.catalog.name(int(world.name[slot]))
        if episode.settings.tool_dialect.has_instance_ids:
            return f"{name} {world.instance_id[slot]}"
        return f"{name} at {' '.join(map(number_text, world.position[slot].tolist()))}"

    faults, parts = measure_faults(episode.worlds[0], world, verdict, episode.settings.rule_set), []
    for kind, clauses in clauses_by_kind(faults, label).items():
        more = f" and {len(clauses) - _FAULTS_SHOWN} more" * (len(clauses) > _FAULTS_SHOWN)
        parts.append(f"{kind} {', '.join(clauses[:_FAULTS_SHOWN])}{more}")
    return f"Faults: {'; '.join(parts) or 'none'}"
