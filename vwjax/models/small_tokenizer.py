"""A Hugging Face tokenizer for the small model, made from sample text with no download.

A word of the samples is one token, and anything else is spelt in bytes, so all text round-trips.
"""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from vwjax.models.families.qwen3_vl import VISION_TOKENS

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *VISION_TOKENS]
_TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
# The second undoes the first for any text, including one that has spaces there already.
_SPACE_AFTER_SIGN = normalizers.Replace(Regex(r" -(?= *\d)"), " - ")
_NO_SPACE_AFTER_SIGN = decoders.Replace(Regex(r" - (?= *\d)"), " -")
_CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}{{ '\\n' }}"
    "{% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}"
    "{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}"
    "{% endfor %}{% endif %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)


def _word_pattern(names: Iterable[str]) -> str:
    # What precedes a name takes the space or quote, so the name is the same token wherever it
    # stands, and writing it into a call is plain copying.
    name = rf"(?:{'|'.join(map(re.escape, names))})\b"
    lead_in = rf'(?: "?(?={name}))?'
    json_key = r'(?:"?, \{?|\{| \{)"[a-z]+":'
    number = r" ?\d+(?:\.5\b)?|\.\d\d?"  # halves are as common in a map as whole numbers
    word = rf"(?:{json_key}| ?\p{{L}}+|\n-){lead_in}|[.:] (?={name})"
    return rf'{name}|{word}| "[a-z_]+"|{number}| -|\}}\}}|[\s\S]'


def small_tokenizer(
    samples: Iterable[str], names: Sequence[str], phrases: Iterable[str], copies_only: bool = False
) -> "PreTrainedTokenizerBase":
    """Builds a tokenizer from sample texts and assets' `names`. Each of `phrases`, such as a system
    prompt, becomes a single token. With `copies_only`, a number is the same token after a minus
    sign, so that writing a negative number is plain copying too."""
    from transformers import PreTrainedTokenizerFast  # slow to import

    splitter = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_word_pattern(names)), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    text = "\n".join(["system\nuser\ntool\nassistant", *names, *samples])
    for tag in _TAGS:
        text = text.replace(tag, "\n")
    text = _SPACE_AFTER_SIGN.normalize_str(text) if copies_only else text
    words = {word for word, _ in splitter.pre_tokenize_str(text) if len(word) > 1}
    vocabulary = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *sorted(words)]

    backend = Tokenizer(
        models.BPE({word: i for i, word in enumerate(vocabulary)}, [], ignore_merges=True)
    )
    backend.pre_tokenizer, backend.decoder = splitter, decoders.ByteLevel()
    if copies_only:
        backend.normalizer = _SPACE_AFTER_SIGN
        backend.decoder = decoders.Sequence([decoders.ByteLevel(), _NO_SPACE_AFTER_SIGN])
    backend.add_special_tokens(_CONTROL_TOKENS)
    backend.add_tokens([AddedToken(each, normalized=False) for each in (*_TAGS, *phrases)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=_CHAT_TEMPLATE,
    )
