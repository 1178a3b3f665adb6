"""Keeps every reply on disk as it comes. The loop is deterministic, so playing them back restores
an episode, and nothing is sampled twice."""

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from vwjax.agent.episode import Episode, Policy, Reply, replies_of
from vwjax.clients.chat import Fault
from vwjax.data.case import Case
from vwjax.utils.files import JsonObject, write_json
from vwjax.utils.records import Lenient, read_model

REPLIES = "replies"


@dataclass(frozen=True)
class Journalled:
    policy: Policy
    folders: Mapping[Case, Path]  # each episode has a case of its own
    role: str

    def respond(self, episodes: Sequence[Episode]) -> list[Reply | Future[Reply]]:
        paths = [
            self.folders[e.case] / REPLIES / f"{self.role}-{len(e.worlds)}.json" for e in episodes
        ]
        kept = [_read(path) if path.is_file() else None for path in paths]
        unanswered = [episode for episode, reply in zip(episodes, kept, strict=True) if not reply]
        answers = iter(replies_of(self.policy, unanswered))
        return [
            reply or _keeping(next(answers), path) for reply, path in zip(kept, paths, strict=True)
        ]


class _StoredReply(Lenient):
    text: str
    served: JsonObject = {}
    fault: Fault | None = None


def _read(path: Path) -> Reply:
    return Reply(**dict(read_model(path, _StoredReply)))


def _keeping(answer: Reply | Future[Reply], path: Path) -> Reply | Future[Reply]:
    """Writes a reply to disk before the loop gets it, even if the loop has been stopped
    meanwhile."""
    if isinstance(answer, Reply):
        if not answer.failure:
            write_json(path, {"text": answer.text, "served": answer.served, "fault": answer.fault})
        return answer
    kept: Future[Reply] = Future()
    answer.add_done_callback(functools.partial(_pass_on, kept, path))
    return kept


def _pass_on(kept: Future[Reply], path: Path, done: Future[Reply]) -> None:
    try:
        _keeping(done.result(), path)
        kept.set_result(done.result())
    except BaseException as error:
        kept.set_exception(error)
