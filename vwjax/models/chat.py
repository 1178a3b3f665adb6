"""Encodes a conversation piece by piece, through the tokenizer's own chat template.

The template is rendered once round markers, and its parts are joined with separately encoded
text. So a reply's tokens are never encoded again, and text cannot spell a control token.
"""

import functools
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import TemplateError
from tokenizers import Tokenizer

from vwjax.models.images import ImageFormat

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_MARKER = "\ue000"  # private use, so that no template contains it
_THINK, _END_THINK = "<think>", "</think>"
_JSON_CALL = re.compile(r"<tool_call>([^<]*)</tool_call>")
_ANY_CALL = {"name": "f", "arguments": {}}


class ChatFormat:
    def __init__(
        self,
        tokenizer: "PreTrainedTokenizerBase",
        images: ImageFormat,
        views: int,
        tools: Sequence[dict[str, Any]] = (),
        tools_in_words: str = "",
        eos_tokens: Sequence[int] = (),
    ) -> None:
        """Reads a tokenizer's chat template. An observation has `views` images, unless it says
        otherwise. A template that has no place for the schemas in `tools` gets `tools_in_words`
        after the system prompt. A reply ends at the template's own `end_token`, or at any of the
        model's `eos_tokens`."""
        self.tokenizer, self.images = tokenizer, images
        self.banned_tokens = tuple(self._ids(images.reserved))
        self._plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._plain.encode_special_tokens = True
        self.text = functools.lru_cache(maxsize=4096)(self._encode_text)

        @functools.cache
        def render(turns: int, views: int, text_after: bool, with_tools: bool = True) -> list[str]:
            said = [{"type": "text", "text": _MARKER}]
            seen = said + [{"type": "image"}] * views + said * text_after
            schemas = tools if with_tools else ()
            roles = {"system": said, "user": seen, "assistant": said, "tool": seen}
            messages = [{"role": role, "content": content} for role, content in roles.items()]
            options = {"add_generation_prompt": True, "tokenize": False, "tools": schemas or None}
            return tokenizer.apply_chat_template(messages[: 2 * turns], **options).split(_MARKER)

        self._render, self._views, opening = render, views, render(1, views, False)
        self.after_system = tools_in_words if opening == render(1, views, False, False) else ""
        self._opens_thought = opening[-1].rstrip().endswith(_THINK)
        self._closes_thought = opening[-1].rstrip().endswith(_END_THINK)
        self._spacing = _spacing_of(tokenizer)
        self._writes_xml = "<function=" in _written_by(tokenizer, [_ANY_CALL])
        self._glue = functools.cache(self._encode_glue)
        self.end_token = int(self._glue(render(2, views, False)[3])[0])
        self.end_tokens = tuple(dict.fromkeys([self.end_token, *eos_tokens]))

    def opening(
        self, system_prompt: str, observation: str, after: str = "", views: int | None = None
    ) -> np.ndarray:
        """Returns the tokens of the first prompt. `observation` is the text before the images, and
        `after` is any text that follows them."""
        views, texts = self._shape(observation, after, views)
        glues = self._render(1, views, len(texts) > 1)
        return self._join(glues, [system_prompt + self.after_system, *texts])

    def continuation(
        self, reply: np.ndarray, observation: str, after: str = "", views: int | None = None
    ) -> np.ndarray:
        """Returns the tokens of a reply as it was sampled, and of all that follows it up to the
        next reply."""
        views, texts = self._shape(observation, after, views)
        following = self._join(self._render(2, views, len(texts) > 1)[2 + len(texts) :], texts)
        ended = reply[-1] == self.end_token  # otherwise the template closes it
        return np.concatenate([reply, following[int(ended) :]])

    def reply(self, text: str) -> np.ndarray:
        """Encodes a reply that the model did not sample, in the form that its template writes."""
        if self._opens_thought and not text.startswith(_THINK):
            text = _END_THINK + text
        thought, end, answer = text.rpartition(_END_THINK)
        if self._writes_xml:
            answer = re.sub(_JSON_CALL, self._as_xml, answer)
        for tag in ("</tool_call>", "<tool_call>"):
            if tag in self._spacing:
                answer = re.sub(rf"\s*{tag}\s*", self._spacing[tag], answer)
        if self._opens_thought:
            thought, answer = thought.removeprefix(_THINK), answer.removeprefix(_THINK)
        if self._closes_thought:  # the model then reasons in the open
            thought, end = thought.removeprefix(_THINK).strip(), ""
            answer = "\n\n".join(filter(None, [thought, answer.strip()]))
        if end and _END_THINK in self._spacing:
            thought, end, answer = thought.strip("\n"), self._spacing[end], answer.lstrip("\n")
        text = thought + end + answer if end or not self._spacing else answer.lstrip("\n")
        return np.append(self.text(text), np.int32(self.end_token))

    def decode(self, reply: Sequence[int] | np.ndarray) -> str:
        ids = [int(token) for token in reply if token not in self.end_tokens]
        return _THINK * self._opens_thought + self._plain.decode(ids, skip_special_tokens=False)

    def unexpanded(self, tokens: np.ndarray) -> np.ndarray:
        """Leaves one placeholder for each image, which is the form that a processor takes."""
        is_image = tokens == self.images.token
        repeated = is_image & np.append(False, is_image[:-1])  # other tokens part two images
        added = np.isin(tokens, self._ids(self.images.before + self.images.after))
        return tokens[~(repeated | added)]

    def _as_xml(self, found: re.Match[str]) -> str:
        """Writes a JSON call as the template does. That form has no escapes, so a call that has a
        tag in its text, or is malformed, stays as it is."""
        with suppress(ValueError, TypeError, TemplateError):
            if "<" not in json.dumps(call := json.loads(found[1])):
                written = _written_by(self.tokenizer, [call])
                return re.findall("(?s)<tool_call>.*</tool_call>", written)[0]
        return found[0]

    def _shape(self, before: str, after: str, views: int | None) -> tuple[int, list[str]]:
        views = self._views if views is None else views
        return views, [before, after] if views and after else [before + after]

    def _join(self, glues: list[str], texts: list[str]) -> np.ndarray:
        parts = []
        for glue, text in zip(glues, texts, strict=False):
            space = " " * glue.endswith(" ")  # a tokenizer joins it to the next word
            parts += [self._glue(glue.removesuffix(" ")), self.text(space + text)]
        return np.concatenate([*parts, self._glue(glues[-1])])

    def _ids(self, tokens: Sequence[str]) -> list[int]:
        return self.tokenizer.convert_tokens_to_ids(list(tokens))

    def _encode_glue(self, glue: str) -> np.ndarray:
        images = self.images
        image = self._ids(images.before) + [images.token] * images.tokens + self._ids(images.after)
        ids = self.tokenizer.encode(glue, add_special_tokens=False)
        return np.array([i for t in ids for i in (image if t == images.token else [t])], np.int32)

    def _encode_text(self, text: str) -> np.ndarray:
        valid = text.encode(errors="replace").decode()  # JSON can hold lone surrogates
        return np.array(self._plain.encode(valid, add_special_tokens=False).ids, np.int32)


def _written_by(tokenizer: "PreTrainedTokenizerBase", calls: list[dict[str, Any]]) -> str:
    """Returns a conversation in the chat template, whose reply has a thought and these calls."""
    said = [{"type": "text", "text": _MARKER}]
    reply = {
        "role": "assistant",
        "content": said,
        "reasoning_content": _MARKER,
        "tool_calls": [{"type": "function", "function": call} for call in calls],
    }
    return tokenizer.apply_chat_template([{"role": "user", "content": said}, reply], tokenize=False)


def _spacing_of(tokenizer: "PreTrainedTokenizerBase") -> dict[str, str]:
    """Returns each tag with the white space that the chat template puts around it, if it puts
    any."""
    text = _written_by(tokenizer, [_ANY_CALL] * 2)
    around = {
        _END_THINK: r"\s*</think>\s*",
        "<tool_call>": r"\s*<tool_call>\s*(?=[{<])",
        "</tool_call>": r"(?<=[}>])\s*</tool_call>",
    }
    found = {tag: re.findall(pattern, text) for tag, pattern in around.items()}
    return {tag: each[-1] for tag, each in found.items() if each}
