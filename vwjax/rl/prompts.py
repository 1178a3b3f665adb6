"""Episodes as tokens and pixels. The sampler and the learner both read these, so they agree."""

import functools
import hashlib
from dataclasses import dataclass

import numpy as np

from vwjax.agent.episode import Episode, Reply
from vwjax.models.chat import Chat
from vwjax.models.qwen3_vl import mrope_positions
from vwjax.rl.config import IMAGE_TOKEN_SIDE


@dataclass(frozen=True, eq=False)
class Prompt:
    """All that precedes a reply: the previous turn's prompt, and what has come since."""

    previous: "Prompt | None"
    tokens: np.ndarray  # [T] with a placeholder for each image token
    images: np.ndarray  # [I, H, W, 3] uint8
    image_token: int

    @functools.cached_property
    def key(self) -> bytes:
        """Equal for equal prompts."""
        digest = hashlib.sha256(self.previous.key if self.previous else b"")
        digest.update(self.tokens.tobytes())
        digest.update(np.ascontiguousarray(self.images).data)
        return digest.digest()

    @functools.cached_property
    def positions(self) -> tuple[np.ndarray, int]:
        """Of `tokens` [T, 3], and of the reply's first token."""
        count, height, width, _ = self.images.shape
        grids = [(height // IMAGE_TOKEN_SIDE, width // IMAGE_TOKEN_SIDE)] * count
        start = self.previous.positions[1] if self.previous else 0
        return mrope_positions(self.tokens == self.image_token, grids, start)

    def turns(self) -> list["Prompt"]:
        return [*(self.previous.turns() if self.previous else []), self]


def reply_tokens(reply: Reply, chat: Chat) -> np.ndarray:
    return chat.reply(reply.text) if reply.tokens is None else reply.tokens


def latest_prompt(episode: Episode, chat: Chat) -> Prompt:
    first, *later = episode.observations
    tokens = chat.opening(episode.system_prompt, first.text)
    prompt = Prompt(None, tokens, first.views, chat.image_token)
    for reply, observation in zip(episode.replies, later, strict=False):
        tokens = chat.continuation(reply_tokens(reply, chat), observation.text)
        prompt = Prompt(prompt, tokens, observation.views, chat.image_token)
    return prompt


def length_bucket(length: int) -> int:
    """Rounds up to 32, 48, 64, 96, 128, 192, ..., since each length is compiled once."""
    granule = 1 << max(length.bit_length() - 2, 0)
    return max(32, -(-length // granule) * granule)
