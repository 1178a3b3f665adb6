"""Episodes as tokens and pixels. The sampler and the learner both read these, so they agree."""

import functools
import hashlib
import weakref
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vwjax.agent.episode import Episode, Observation, Reply
from vwjax.models.chat import ChatFormat
from vwjax.models.images import ImageFormat

# It ends an episode that has no more room.
NO_REPLY = Reply("", np.zeros(0, np.int32), np.zeros(0), fault="context_full")
NONE_FITS = "no first prompt fits in max_prompt_tokens and max_episode_tokens"


@dataclass(frozen=True, eq=False)
class Prompt:
    """Everything that precedes a reply: the previous turn's prompt, and what has come since."""

    previous: "Prompt | None"
    tokens: np.ndarray  # [T] with a placeholder for each image token
    images: np.ndarray  # [I, H, W, 3] uint8, at the size that the model reads
    image_format: ImageFormat
    turn: int

    @functools.cached_property
    def key(self) -> bytes:
        """A digest of the tokens and pixels of this turn and all earlier ones."""
        digest = hashlib.sha256(self.previous.key if self.previous else b"")
        digest.update(self.tokens.tobytes())
        digest.update(np.ascontiguousarray(self.images).data)
        return digest.digest()

    @functools.cached_property
    def positions(self) -> tuple[np.ndarray, int]:
        """The positions [T, 3] of `tokens`, and the position of the reply's first token."""
        start = self.previous.positions[1] if self.previous else 0
        return self.image_format.positions(self.tokens, start)

    @property
    def length(self) -> int:
        return sum(len(turn.tokens) for turn in self.turns())

    def turns(self) -> list["Prompt"]:
        return [*(self.previous.turns() if self.previous else []), self]

    def whole(self) -> "Prompt":
        """Returns the same prompt with all of its turns joined, so that it continues no other."""
        tokens = np.concatenate([turn.tokens for turn in self.turns()])
        images = np.concatenate([turn.images for turn in self.turns()])
        return Prompt(None, tokens, images, self.image_format, self.turn)


class Conversation(Protocol):
    """An episode, or a stored trajectory."""

    system_prompt: str
    observations: list[Observation]
    replies: list[Reply]


class Prompter:
    """Makes each observation's prompt once, and knows how long an episode may grow."""

    def __init__(
        self,
        chat: ChatFormat,
        max_tokens: int,
        max_first_tokens: int | None = None,
        latest_images_only: bool = False,
    ) -> None:
        self.chat, self._max_tokens = chat, max_tokens
        self._max_first_tokens = max_first_tokens or max_tokens
        self._latest_images_only = latest_images_only
        self._made: weakref.WeakKeyDictionary[Observation, Prompt] = weakref.WeakKeyDictionary()

    def latest(self, episode: Conversation) -> Prompt:
        return self.prompts(episode)[-1]

    def prompts(self, episode: Conversation) -> list[Prompt]:
        """Returns a prompt for each turn. Each continues the one before, unless that has images to
        drop."""
        prompts: list[Prompt] = []
        for turn, observation in enumerate(episode.observations):
            if observation not in self._made:
                images, previous = self.chat.images.fit(observation.views), None
                parts = [self._tokens(episode, turn, len(images))]
                if turn and self._latest_images_only and any(len(p.images) for p in prompts):
                    parts[:0] = [self._tokens(episode, earlier, 0) for earlier in range(turn)]
                elif turn:
                    previous = prompts[-1]
                tokens = np.concatenate(parts)
                self._made[observation] = Prompt(previous, tokens, images, self.chat.images, turn)
            prompts.append(self._made[observation])
        return prompts

    def _tokens(self, episode: Conversation, turn: int, images: int) -> np.ndarray:
        seen = (*episode.observations[turn].round_images(), images)
        if turn == 0:
            return self.chat.opening(episode.system_prompt, *seen)
        return self.chat.continuation(self.reply_tokens(episode.replies[turn - 1]), *seen)

    def room_after(self, prompt: Prompt) -> int:
        """Returns the number of tokens that a reply may have, which is 0 if the prompt does not
        fit."""
        if prompt.turn == 0 and prompt.length > self._max_first_tokens:
            return 0
        return max(self._max_tokens - prompt.length, 0)

    def reply_tokens(self, reply: Reply) -> np.ndarray:
        return self.chat.reply(reply.text) if reply.tokens is None else reply.tokens


def length_bucket(length: int, least: int = 32) -> int:
    """Rounds up to 32, 48, 64, 96, 128, 192, ..., since each length is compiled once. From 1,024
    the steps are half as large, as padding then costs more than compiling."""
    granule = 1 << max(length.bit_length() - (2 if length < 1024 else 3), 0)
    return max(least, -(-length // granule) * granule)


@dataclass(frozen=True)
class Completion:
    tokens: np.ndarray  # [L], the last being the end token unless the reply was cut off
    logprobs: np.ndarray  # [L] under the distribution that they were drawn from


def was_never_asked(episode: Episode) -> bool:
    """Whether an episode's first prompt was longer than `max_prompt_tokens` or
    `max_episode_tokens`."""
    return episode.replies[0] is NO_REPLY
