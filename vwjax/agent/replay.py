"""Plays replies that were sampled elsewhere, in batches of a few shapes."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.loop import run_episodes
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case

_BATCH = 16


@dataclass(frozen=True)
class _Recorded:
    replies: dict[Case, Sequence[str]]

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        later = (self.replies.get(each.case, ())[len(each.replies) :] for each in episodes)
        return [Reply(next(iter(texts), "")) for texts in later]


def replay(
    played: Sequence[tuple[Case, Sequence[str]]], settings: EpisodeSettings
) -> list[Episode]:
    """The cases share a library. Each gets at least `settings.room`, and no views are drawn."""
    cases = [replace(case) for case, _ in played]  # so that equal ones can have other replies
    policy = _Recorded({case: texts for case, (_, texts) in zip(cases, played, strict=True)})
    by_capacity: dict[int, list[Case]] = defaultdict(list)
    for case in cases:
        by_capacity[1 << (case.world.capacity + settings.room).bit_length()].append(case)
    episodes: dict[Case, Episode] = {}
    for capacity, members in by_capacity.items():
        remaining = iter(members)
        while batch := list(itertools.islice(remaining, _BATCH)):
            room = capacity - max(case.world.capacity for case in batch)
            idle = [replace(batch[0])] * (_BATCH - len(batch))
            unseen = settings.model_copy(update={"views": (), "room": room})
            episodes |= {each.case: each for each in run_episodes(batch + idle, policy, unseen)}
    return [episodes[case] for case in cases]
