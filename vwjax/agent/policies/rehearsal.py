"""A scripted policy that stands in for a model while a run is checked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.oracle import OraclePolicy


class Rehearsal:
    """Plays a case's solution if it has one. Its replies have tokens, as a model's do."""

    def __init__(self, worked: bool = False) -> None:
        self._worked = worked

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        oracle = OraclePolicy(self._worked)
        replies = [oracle.respond([e])[0] if e.case.solution else Reply("Done.") for e in episodes]
        return [
            replace(each, tokens=np.arange(count, dtype=np.int32), logprobs=np.full(count, -1.0))
            for each in replies
            for count in [len(each.text.split())]
        ]
