"""Plays replies that were sampled elsewhere, in batches of a few shapes."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.utils.stopwatch import Stopwatch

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
    """Plays each case with its recorded replies. The cases must share a library. A view is drawn
    only if it is read."""
    cases = [replace(case) for case, _ in played]  # so that equal ones can have other replies
    policy = _Recorded({case: texts for case, (_, texts) in zip(cases, played, strict=True)})
    by_capacity: dict[int, list[Case]] = defaultdict(list)
    for case in cases:
        by_capacity[(settings.most_objects(case) - 1).bit_length()].append(case)
    episodes: dict[Case, Episode] = {}
    for members in by_capacity.values():
        remaining = iter(members)
        while batch := list(itertools.islice(remaining, _BATCH)):
            batch += [replace(batch[0])] * (_BATCH - len(batch))
            played_batch = EpisodeBatch(
                batch, settings, Stopwatch(), few_shapes=True, draws=False
            ).play(policy)
            episodes |= {each.case: each for each in played_batch}
    return [episodes[case] for case in cases]
