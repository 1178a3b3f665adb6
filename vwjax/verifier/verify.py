"""Runs all four checks under either rule set."""

from functools import partial

import jax
import jax.numpy as jnp

from vwjax.sim.world import World
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.rules import Rules, StrictRules, VweRules, precision
from vwjax.verifier.strict import intent as strict_intent
from vwjax.verifier.strict import physics as strict_physics
from vwjax.verifier.strict.pairing import pair
from vwjax.verifier.verdict import Verdict
from vwjax.verifier.vwe import intent as vwe_intent
from vwjax.verifier.vwe import physics as vwe_physics
from vwjax.verifier.vwe.constants import REPORTED_VOLUME

_STRICT = StrictRules()
_PAIRS_PER_CPU_CHUNK = 2**20  # keeps the [N, N] temporaries of a chunk in cache
_PAIRS_PER_GPU_CHUNK = 2**27


def verify(initial: World, final: World, criteria: Criteria, rules: Rules = _STRICT) -> Verdict:
    """Checks one world. It is pure, and computes in the dtype of its input.

    The two worlds have one capacity. Physical faults are reported and never change the reward.
    """
    if initial.capacity != final.capacity:
        raise ValueError("the worlds' capacities differ; batch them together with stack_worlds")
    initial, final, criteria = jax.tree.map(jnp.asarray, (initial, final, criteria))
    if isinstance(rules, VweRules):
        passed = vwe_intent.check_criteria(initial, final, criteria)
        removed, added = vwe_intent.check_scope(initial, final, criteria)
        colliding = (vwe_physics.overlap_volumes(final, rules) >= rules.collision_volume).any(0)
        height = vwe_physics.classify_heights(initial, final)
        out_of_bounds = jnp.zeros_like(colliding)
    else:
        pairing = pair(initial, final, rules)
        passed, removed, added = strict_intent.check_intent(
            initial, final, pairing.untouched, criteria, rules
        )
        colliding = strict_physics.find_collisions(initial, final, pairing, rules)
        height, out_of_bounds = strict_physics.classify_heights(
            initial, final, pairing.standing, rules
        )

    total = (criteria.kind != Kind.PADDING).sum()
    scoped = (total > 0) & rules.check_scope
    removed, added = removed & scoped, added & scoped
    share = passed.sum().astype(final.position.dtype) / jnp.maximum(total, 1)
    return Verdict(
        reward=jnp.where(removed.any() | added.any(), 0, share),
        passed=passed,
        illegally_removed=removed,
        illegally_added=added,
        colliding=colliding,
        height=height,
        out_of_bounds=out_of_bounds,
    )


def verify_batch(
    initial: World, final: World, criteria: Criteria, rules: Rules = _STRICT
) -> Verdict:
    """`verify` over a leading axis: jitted, in bounded memory, and in float64 for `vwe`.

    The verdicts are returned on the host.
    """
    with precision(rules):
        return jax.device_get(verify_in_chunks(initial, final, criteria, rules))


@partial(jax.jit, static_argnames="rules")
def verify_in_chunks(initial: World, final: World, criteria: Criteria, rules: Rules) -> Verdict:
    pairs = _PAIRS_PER_CPU_CHUNK if jax.default_backend() == "cpu" else _PAIRS_PER_GPU_CHUNK
    worlds = len(final.active)
    chunk = min(worlds, 1 << max((pairs // final.capacity**2).bit_length() - 1, 0))
    # Padding the last chunk costs less than compiling the kernels again for a remainder.
    batch = jax.tree.map(
        lambda x: jnp.pad(x, [(0, -worlds % chunk)] + [(0, 0)] * (x.ndim - 1)),
        (initial, final, criteria),
    )
    verdicts = jax.lax.map(lambda case: verify(*case, rules), batch, batch_size=chunk)
    return jax.tree.map(lambda x: x[:worlds], verdicts)


@partial(jax.jit, static_argnames="rules")
def count_collisions(initial: World, final: World, rules: Rules) -> tuple[jax.Array, jax.Array]:
    """For one world, the pairs of names that collide and the overlapping pairs among them."""
    if isinstance(rules, VweRules):
        volumes = vwe_physics.overlap_volumes(final, rules)
        collides, overlaps = volumes >= rules.collision_volume, volumes >= REPORTED_VOLUME
    else:
        pairing = pair(initial, final, rules)
        collides = overlaps = strict_physics.colliding_pairs(initial, final, pairing, rules)
    group = jnp.argmax(final.name[:, None] == final.name, axis=-1)  # a name's first slot
    issues = jnp.zeros_like(collides).at[group[:, None], group].max(collides)
    return jnp.triu(issues).sum(), jnp.triu(overlaps & issues[group[:, None], group]).sum()
