"""Counts the floating-point operations that the model needs, and sets them against the machine.

A count has the matrix products and attention of the tokens that are read. It leaves out padding,
recomputed layers and pairs of tokens that cannot see each other, so waste lowers a share of peak.
"""

import functools
import threading
import time
from collections import Counter
from typing import NamedTuple

import jax
import jax.numpy as jnp

from vwjax.models.execution import DtypeName
from vwjax.rl.learning.network import Network

_RUNS = 20
_CPU_SIDE, _GPU_SIDE = 1536, 8192


class Reading(NamedTuple):
    """What the decoder reads in one pass."""

    tokens: int
    pairs: int  # of a token and a key that it sees
    outputs: int  # the tokens whose logits are wanted


class _Tally:
    def __init__(self) -> None:
        self.total, self._lock = 0, threading.Lock()

    def add(self, operations: int) -> None:
        with self._lock:
            self.total += operations


OPERATIONS = _Tally()  # of this process so far


def decoder_operations(network: Network, read: Reading, with_gradient: bool = False) -> int:
    text, weights = network.config.text, _weights(network, with_gradient)
    attention = 2 * text.num_attention_heads * text.head_dim * (3 if with_gradient else 1)
    products = read.tokens * weights["token"] + read.outputs * weights["output"]
    if sizes := text.recurrent:  # a token erases from each head's matrix, writes to it and reads it
        matrices = len(sizes.layers) * sizes.heads * sizes.key_size * sizes.value_size
        products += read.tokens * 3 * matrices * (3 if with_gradient else 1)
    return 2 * (products + read.pairs * attention * (text.attention_layers - 1))


def tower_operations(network: Network, pixels: int, with_gradient: bool = False) -> int:
    """Returns the operations of the vision tower's layers on one image."""
    tower, patches = network.config.vision, pixels // network.config.vision.patch_size**2
    with_gradient &= network.trains_vision
    attention = 2 * tower.depth * tower.hidden_size * patches * (3 if with_gradient else 1)
    return 2 * patches * (_weights(network, with_gradient)["patch"] + attention)


@functools.cache
def _weights(network: Network, with_gradient: bool) -> Counter[str]:
    """Returns the multiplications by a weight for each `token`, `output` and `patch`. Nothing
    attends to the last layer's results, so only outputs need more of it than keys and values."""
    text, counts = network.config.text, Counter[str]()

    def passes(is_trained: bool) -> int:
        return 2 + is_trained if with_gradient else 1

    for place, shape in network.shapes().items():
        if len(shape.shape) > 1 and {"layers", "blocks"} & set(place):
            is_last = text.num_hidden_layers - 1 in place and not {"k_proj", "v_proj"} & set(place)
            use = "patch" if place[0] == "visual" else "output" if is_last else "token"
            size = shape.size
            if "experts" in place:
                size = size // text.num_experts * text.num_experts_per_tok
            counts[use] += size * passes(network.trains(place))
    counts["output"] += text.vocab_size * text.hidden_size * passes(not network.config.lora)
    return counts


@functools.cache
def matmul_rate(dtype: DtypeName) -> float:
    """Measures the most operations a second that one device reaches in a large matrix product."""
    side = _CPU_SIDE if jax.default_backend() == "cpu" else _GPU_SIDE
    matrix, seconds = jax.random.normal(jax.random.key(0), (side, side), dtype), []
    multiply = jax.jit(
        lambda matrix: jnp.matmul(matrix, matrix, preferred_element_type=jnp.float32)
    )
    with jax.default_matmul_precision("highest" if dtype == "float32" else None):
        for _ in range(_RUNS):
            start = time.perf_counter()
            multiply(matrix).block_until_ready()
            seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds)


def share_of_peak(operations: int, seconds: float, dtype: DtypeName) -> float:
    """Returns the share of what this process's devices could have computed in that time."""
    devices = 1 if jax.default_backend() == "cpu" else jax.local_device_count()
    return float(f"{operations / max(seconds, 1e-9) / matmul_rate(dtype) / devices:.3g}")
