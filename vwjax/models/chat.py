"""Encodes a conversation piece by piece, through the tokenizer's own chat template.

The template is rendered once round markers, and its parts are joined with separately encoded
text. So a reply's tokens are never encoded again, and text cannot spell a control token.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer

_MARKER = "\ue000"  # private use, so that no template contains it
_VISION_TOKENS = ("<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>")


class Chat:
    def __init__(self, tokenizer: Any, images: int, tokens_per_image: int) -> None:
        """Every observation has `images` images after its text."""
        self.tokenizer = tokenizer
        self.end_token: int = tokenizer.eos_token_id
        self.image_token: int = tokenizer.convert_tokens_to_ids("<|image_pad|>")
        self.banned_tokens = tuple(tokenizer.convert_tokens_to_ids(list(_VISION_TOKENS)))
        self._plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._plain.encode_special_tokens = True
        self.text = functools.lru_cache(maxsize=4096)(self._encode_text)

        seen = [{"type": "text", "text": _MARKER}, *[{"type": "image"}] * images]
        roles = {"system": _MARKER, "user": seen, "assistant": _MARKER, "tool": seen}
        rendered = tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in roles.items()],
            add_generation_prompt=True,
            tokenize=False,
        )
        self._glue = []
        for part in rendered.split(_MARKER):
            ids = np.array(tokenizer.encode(part, add_special_tokens=False), np.int32)
            self._glue.append(
                np.repeat(ids, np.where(ids == self.image_token, tokens_per_image, 1))
            )

    def opening(self, system_prompt: str, observation: str) -> np.ndarray:
        start, after_system, after_user = self._glue[:3]
        parts = [start, self.text(system_prompt), after_system, self.text(observation), after_user]
        return np.concatenate(parts)

    def continuation(self, reply: np.ndarray, observation: str) -> np.ndarray:
        """The reply as it was sampled, and all that follows it up to the next one."""
        after_reply, after_tool = self._glue[3:]
        if reply[-1] == self.end_token:  # otherwise it was cut off, and the template closes it
            after_reply = after_reply[1:]
        return np.concatenate([reply, after_reply, self.text(observation), after_tool])

    def reply(self, text: str) -> np.ndarray:
        return np.append(self.text(text), np.int32(self.end_token))

    def decode(self, reply: Sequence[int] | np.ndarray) -> str:
        ids = [int(token) for token in reply if token != self.end_token]
        return self._plain.decode(ids, skip_special_tokens=False)

    def _encode_text(self, text: str) -> np.ndarray:
        valid = text.encode(errors="replace").decode()  # JSON can hold lone surrogates
        return np.array(self._plain.encode(valid, add_special_tokens=False).ids, np.int32)
