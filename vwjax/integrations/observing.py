"""What another trainer's policy is shown next. The service keeps no episodes, so each is played
again from its replies."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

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
    answers |= zip(played, shown_after(list(played.values()), settings, encode), strict=True)
    return [{"id": id_of(record, index)} | answers[index] for index, record in enumerate(records)]


def shown_after(
    played: Sequence[tuple[Case, Sequence[str]]],
    settings: EpisodeSettings,
    encode: Callable[[np.ndarray], object],
) -> list[JsonObject]:
    """Plays each case's replies, and returns whether it is `done` or else what it shows next."""
    turns = zip(replay(played, settings), (len(replies) for _, replies in played), strict=True)
    return [_shown(episode, turn, encode) for episode, turn in turns]


def png_in_base64(view: np.ndarray) -> str:
    Image.fromarray(view).save(png := io.BytesIO(), "png", compress_level=1)
    return base64.b64encode(png.getvalue()).decode()


def _shown(episode: Episode, turn: int, encode: Callable[[np.ndarray], object]) -> JsonObject:
    if len(episode.observations) <= turn:
        return {"done": True}
    seen = episode.observations[turn]
    before, after = seen.round_images()
    images = list(map(encode, seen.views))
    shown = {"done": False, "text": before, "images": images, "text_after": after}
    tools = tool_schemas(episode.settings, case=episode.case)
    return shown if turn else shown | {"system_prompt": episode.system_prompt, "tools": tools}
