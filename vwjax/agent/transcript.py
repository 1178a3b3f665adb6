"""Splits an episode's replies into thoughts, text and calls, for display."""

import json
from dataclasses import dataclass

from vwjax.agent.calls import CLOSE, OPEN, split_thought
from vwjax.agent.episode import Episode
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.toolboxes import calls_in
from vwjax.agent.tools import Tool

REFUSED = "Refused: "


@dataclass(frozen=True)
class Turn:
    thought: str
    said: str  # to the user, outside its thought and its calls
    made: list[Tool]
    calls: list[str]  # each as a line of text, the malformed ones too


def turns_of(episode: Episode) -> list[Turn]:
    turns = []
    for reply in episode.replies:
        thought, answer = split_thought(reply.text)
        parsed = calls_in(reply.text, episode.settings)
        before, *blocks = answer.split(OPEN)
        said = before + "".join(block.partition(CLOSE)[2] for block in blocks)
        made = [call for call in parsed if isinstance(call, Tool)]
        calls = [call if isinstance(call, str) else _line(call) for call in parsed]
        turns.append(Turn(thought.strip(), said.strip(), made, calls))
    return turns


def _line(call: Tool) -> str:
    return f"{call.name} {json.dumps(call.model_dump(exclude_unset=True), ensure_ascii=False)}"


def call_counts(reply: str, settings: EpisodeSettings) -> tuple[int, int]:
    """Returns the number of calls that a reply attempts, and how many of them are malformed."""
    parsed = calls_in(reply, settings)[: settings.max_calls]
    # The `vwe` dialect drops a block that it cannot read.
    attempts = max(len(parsed), min(split_thought(reply)[1].count(OPEN), settings.max_calls))
    return attempts, attempts - sum(isinstance(call, Tool) for call in parsed)


def note_of(calls: list[str], results: list[str]) -> str:
    """Lists a turn's calls, and marks those that were refused. In the `vwe` dialect a call need not
    have a result, so its refusals are listed after the calls."""
    refusals = [
        REFUSED + r.removeprefix("error: ") if r.startswith("error: ") else "" for r in results
    ]
    if len(calls) != len(results):
        return "\n".join([*calls, *filter(None, refusals)])
    lines = (
        f"{why} ({call})" if why and call != result else why or call
        for call, result, why in zip(calls, results, refusals, strict=True)
    )
    return "\n".join(lines)
