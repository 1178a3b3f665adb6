"""JAX's loops, made to work under `shard_map`.

There a loop's carry must vary over the same mesh axes before and after a step, which a constant
first value does not. Elsewhere these are just the functions of `jax.lax`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.typing import ArrayLike

Carry = TypeVar("Carry")


def varying(tree: Carry) -> Carry:
    """Marks every array as varying over all the axes of an enclosing `shard_map`."""
    if not (axes := jax.sharding.get_abstract_mesh().manual_axes):
        return tree

    def marked(x: jax.Array) -> jax.Array:
        own = jax.typeof(x).manual_axis_type.varying
        return jax.lax.pcast(x, tuple(axis for axis in axes if axis not in own), to="varying")

    return jax.tree.map(marked, tree)


def while_loop(
    goes_on: Callable[[Any], ArrayLike], body: Callable[[Any], Any], first: Carry
) -> Carry:
    return jax.lax.while_loop(goes_on, lambda carry: varying(body(carry)), varying(first))


def fori_loop(count: ArrayLike, body: Callable[[jax.Array, Any], Any], first: Carry) -> Carry:
    return jax.lax.fori_loop(0, count, lambda n, carry: varying(body(n, carry)), varying(first))


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]], first: Carry, items: Any = None, **options: Any
) -> tuple[Carry, Any]:
    return jax.lax.scan(body, varying(first), items, **options)
