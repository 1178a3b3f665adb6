"""A variant of the `vwe` collision kernel, which takes one object at a time and not all pairs.

vwjax profile --kernel examples/custom_kernel.py:collision --against collision --rules vwe
"""

import jax
import jax.numpy as jnp

HAS_NO_BOX = 0b10011111  # the bits of `World.marks` for effects, terrain, scatters and the like


def collision(initial, final, criteria, rules):
    """Returns a mask [N] of the objects in one world that collide with another."""
    extend, solid = jnp.trunc(final.extend), final.active & (final.marks & HAS_NO_BOX == 0)
    low, high = (final.position - extend.at[:, 2].set(0)).T, (final.position + extend).T  # [3, N]

    def meet(slot, colliding):
        shared = jnp.minimum(high, high[:, slot, None]) - jnp.maximum(low, low[:, slot, None])
        x, y, z = jnp.maximum(shared - rules.collision_slack, 0)
        others = solid & solid[slot] & (jnp.arange(final.capacity) != slot)
        return colliding | others & (x * y * z >= rules.collision_volume)

    return jax.lax.fori_loop(0, final.capacity, meet, jnp.zeros_like(solid))
