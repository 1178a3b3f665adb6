"""A Gymnasium space of text in any script.

Gymnasium's own `Text` lists its characters, and reads shared memory only once. This one flattens to
UTF-8 bytes, padded with a byte that UTF-8 never has.
"""

import multiprocessing
import string
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import utils

from vwjax.utils.errors import InputError

_PADDING, _LONGEST_SAMPLE = b"\xff", 64


class AnyText(spaces.Text):
    """A space of any text. Its `max_length` bounds only a flattened text, in bytes. Its samples are
    short, and ASCII."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__(max_bytes, min_length=0, charset=string.printable)

    def contains(self, x: object) -> bool:
        return isinstance(x, str)

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        if mask is None and probability is None:
            mask = int(self.np_random.integers(min(_LONGEST_SAMPLE, self.max_length) + 1)), None
        return super().sample(mask, probability)


def _flatten(space: AnyText, text: str) -> np.ndarray:
    if len(encoded := text.encode(errors="surrogatepass")) > space.max_length:
        raise InputError(f"text_bytes is {space.max_length}, and a text has {len(encoded)} bytes")
    return np.frombuffer(encoded.ljust(space.max_length, _PADDING), np.uint8).astype(np.int32)


def _unflatten(space: AnyText, flat: np.ndarray) -> str:
    return np.asarray(flat, np.uint8).tobytes().rstrip(_PADDING).decode(errors="surrogatepass")


spaces.flatten.register(AnyText, _flatten)
spaces.unflatten.register(AnyText, _unflatten)


@spaces.flatten_space.register(AnyText)
def _flatten_space(space: AnyText) -> spaces.Box:
    return spaces.Box(0, 255, (space.max_length,), np.int32)


@utils.create_shared_memory.register(AnyText)
def _create_shared_memory(space: AnyText, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return ctx.Array("B", n * space.max_length)


@utils.write_to_shared_memory.register(AnyText)
def _write(space: AnyText, index: int, text: str, memory: Any) -> None:
    _rows(space, memory)[index] = _flatten(space, text)


def _rows(space: AnyText, memory: Any) -> np.ndarray:
    return np.frombuffer(memory.get_obj(), np.uint8).reshape(-1, space.max_length)


class _SharedTexts:
    """The texts as they now are in shared memory. Its copy is a tuple of them."""

    def __init__(self, space: AnyText, memory: Any, n: int = 1) -> None:
        self._space, self._rows = space, _rows(space, memory)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> str:
        return _unflatten(self._space, self._rows[index])

    def __iter__(self) -> Iterator[str]:
        return (self[index] for index in range(len(self)))

    def __deepcopy__(self, _: object) -> tuple[str, ...]:
        return tuple(self)


utils.read_from_shared_memory.register(AnyText, _SharedTexts)  # type: ignore[arg-type]
