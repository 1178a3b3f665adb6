"""How a model is run: its precision, what it recomputes, and what is spread over devices.

On several devices the model runs inside `shard_map`, so each sees only its own arrays: its rows,
its span of their tokens, and a `Shard` of each weight, which is gathered where it is used.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import nnx, struct
from jax.sharding import PartitionSpec

DtypeName = Literal["float32", "bfloat16"]


@dataclass(frozen=True, kw_only=True)
class Execution:
    dtype: DtypeName = "float32"  # of the factors of matrix products
    activations: DtypeName = "float32"  # of all else; on a CPU, bfloat16 would only add conversions
    remat: bool = False  # keeps only each layer's input for the backward pass
    fused_attention: Literal["cudnn", "xla"] | None = None  # `xla` runs the same call on a CPU
    native_attention: bool = False  # the C++ kernel, on a CPU
    sequence_axis: str | None = None  # the mesh axis that a row's tokens are split along


class Shard(struct.PyTreeNode):
    array: jax.Array
    spec: PartitionSpec = struct.field(pytree_node=False)


def is_shard(node: Any) -> bool:
    return isinstance(node, Shard)


def kept_apart(weight: Any, axis: str | None) -> Any:
    """Returns a weight that `gathered` leaves split along `axis`, if that axis is the outermost one
    to split its first dimension."""
    first = jax.tree.leaves(weight.spec[0]) if is_shard(weight) else []
    if first[:1] != [axis]:
        return weight
    return weight.replace(spec=PartitionSpec(tuple(first[1:]) or None, *weight.spec[1:]))


def gathered(tree: Any) -> Any:
    """Makes every `Shard` whole. Its gradient is summed over the devices and scattered back."""

    def whole(node: Any) -> Any:
        if not is_shard(node):
            return node
        array = node.array
        for dimension, axes in enumerate(node.spec):
            if axes:
                array = jax.lax.all_gather(array, axes, axis=dimension, tiled=True)
        return array

    return jax.tree.map(whole, tree, is_leaf=is_shard)


def stored(function: Callable[[jax.Array], jax.Array], array: jax.Array) -> jax.Array:
    """Returns `function(array)`, and keeps a CPU's compiler from folding it into what reads it.
    Nothing is folded across a branch, whereas a barrier is removed too early."""

    def branching(array: jax.Array) -> jax.Array:
        is_nan = jnp.isnan(array.ravel()[0])
        return jax.lax.cond(
            is_nan, lambda: jnp.full_like(function(array), jnp.nan), lambda: function(array)
        )

    return jax.lax.platform_dependent(array, cpu=branching, default=function)


def run_layers(
    layers: Sequence[nnx.Module],
    apply: Callable[[Any, jax.Array], jax.Array],
    x: jax.Array,
    execution: Execution,
) -> jax.Array:
    """Applies the layers in turn. With `remat` it is a loop over the pattern that their kinds
    repeat, which is compiled once, and it holds one whole layer at a time."""
    if not (execution.remat and layers):
        for layer in layers:
            x = apply(layer, x)
        return x
    states = list(map(nnx.state, layers))
    kinds = list(map(jax.tree.structure, states))
    period = next(n for n in itertools.count(1) if kinds == kinds[:n] * (len(kinds) // n))

    def run(layer: nnx.Module, x: jax.Array, state: Any) -> jax.Array:
        return apply(nnx.merge(nnx.graphdef(layer), gathered(state)), x)

    def step(x: jax.Array, states: list[Any]) -> tuple[jax.Array, None]:
        for layer, state in zip(layers, states, strict=False):
            x = jax.checkpoint(functools.partial(run, layer))(x, state)
        return x, None

    stacked = [jax.tree.map(lambda *a: jnp.stack(a), *states[n::period]) for n in range(period)]
    return jax.lax.scan(step, x, stacked)[0]
