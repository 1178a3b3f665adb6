"""An episode's replies, taken apart for a reader."""

import json
from dataclasses import dataclass

from vwjax.agent.calls import CLOSE, OPEN, split_thought
from vwjax.agent.episode import Episode
from vwjax.agent.toolboxes import calls_in
from vwjax.agent.tools import Tool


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
