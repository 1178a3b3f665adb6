"""What another trainer's policy is shown next. The service keeps no episodes, so each is played
again from its replies."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.replay import replay
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.toolboxes import tool_schemas
from vwjax.data.case import Case
from vwjax.data.library import Library
from vwjax.integrations.rewarding import id_of, sent_case, sent_record
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject


def next_observations(
    records: Sequence[Any],
    library: Library,
    settings: EpisodeSettings,
    encode: Callable[[np.ndarray], str],
) -> list[JsonObject]:
    answers: dict[int, JsonObject] = {}
    played: dict[int, tuple[Case, list[str]]] = {}
    for index, record in enumerate(records):
        try:
            replies = sent_record(record).replies or []
            played[index] = sent_case(record, id_of(record, index), library), replies
        except InputError as error:
            answers[index] = {"error": str(error)}
    episodes = replay(list(played.values()), settings)
    for (index, (_, replies)), episode in zip(played.items(), episodes, strict=True):
        is_done = len(episode.observations) <= len(replies)
        answers[index] = {"done": is_done} | (
            {} if is_done else _shown(episode, len(replies), encode)
        )
    return [{"id": id_of(record, index)} | answers[index] for index, record in enumerate(records)]


def _shown(episode: Episode, turn: int, encode: Callable[[np.ndarray], str]) -> JsonObject:
    seen = episode.observations[turn]
    before, after = seen.round_images()
    shown = {"text": before, "images": list(map(encode, seen.views)), "text_after": after}
    tools = tool_schemas(episode.settings, case=episode.case)
    return shown if turn else shown | {"system_prompt": episode.system_prompt, "tools": tools}
