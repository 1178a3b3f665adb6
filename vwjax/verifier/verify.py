"""Runs all four checks under either rule set."""

from functools import partial
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp

from vwjax.sim.world import World
from vwjax.utils.errors import InputError
from vwjax.verifier import native_call
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.rules import Rules, StrictRules, VweRules, precision
from vwjax.verifier.strict import intent as strict_intent
from vwjax.verifier.strict import physics as strict_physics
from vwjax.verifier.strict.pairing import pair
from vwjax.verifier.verdict import Findings, Verdict
from vwjax.verifier.vwe import intent as vwe_intent
from vwjax.verifier.vwe import physics as vwe_physics
from vwjax.verifier.vwe.constants import REPORTED_VOLUME

Backend = Literal["auto", "native", "xla"]

_STRICT = StrictRules()
_PAIRS_PER_CPU_CHUNK = 2**20  # keeps the [N, N] temporaries of a chunk in cache
_PAIRS_PER_GPU_CHUNK = 2**27


def verify(initial: World, final: World, criteria: Criteria, rules: Rules = _STRICT) -> Verdict:
    """Checks one world. It is pure, and computes in the dtype of its input.

    The two worlds have one capacity. Physical faults are reported and never change the reward.
    """
    _check_capacities(initial, final)
    initial, final, criteria = jax.tree.map(jnp.asarray, (initial, final, criteria))
    check = _check_vwe if isinstance(rules, VweRules) else _check_strict
    return _verdict(check(initial, final, criteria, rules), final, criteria, rules)


def verify_batch(
    initial: World,
    final: World,
    criteria: Criteria,
    rules: Rules = _STRICT,
    *,
    backend: Backend = "auto",
) -> Verdict:
    """`verify` over a leading axis: jitted, in bounded memory, and in float64 for `vwe`.

    On a CPU, `auto` takes the native kernels if they are built. Verdicts are returned on the host.
    """
    _check_capacities(initial, final)
    with precision(rules):
        return jax.device_get(
            verify_on_device(initial, final, criteria, rules, resolve_backend(backend))
        )


def resolve_backend(backend: Backend) -> str:
    usable = jax.default_backend() == "cpu" and native_call.available()
    if backend not in get_args(Backend) or (backend == "native" and not usable):
        raise InputError(
            f"the verifier has no back end {backend!r} here; native needs a CPU and a compiler"
        )
    return "native" if usable and backend != "xla" else "xla"


@partial(jax.jit, static_argnames=("rules", "backend"))
def verify_on_device(
    initial: World, final: World, criteria: Criteria, rules: Rules, backend: str
) -> Verdict:
    if backend == "native":
        return _verdict(native_call.check(initial, final, criteria, rules), final, criteria, rules)
    worlds, chunk = len(final.active), chunk_size(final)
    # Padding the last chunk costs less than compiling the kernels again for a remainder.
    batch = jax.tree.map(
        lambda x: jnp.pad(x, [(0, -worlds % chunk)] + [(0, 0)] * (x.ndim - 1)),
        (initial, final, criteria),
    )
    verdicts = jax.lax.map(
        lambda case: partial(verify, rules=rules)(*case), batch, batch_size=chunk
    )
    return jax.tree.map(lambda x: x[:worlds], verdicts)


def chunk_size(worlds: World) -> int:
    """How many of a batch the xla back end checks at once."""
    pairs = _PAIRS_PER_CPU_CHUNK if jax.default_backend() == "cpu" else _PAIRS_PER_GPU_CHUNK
    return min(len(worlds.active), 1 << max((pairs // worlds.capacity**2).bit_length() - 1, 0))


def _check_capacities(initial: World, final: World) -> None:
    if initial.capacity != final.capacity:
        raise ValueError("the worlds' capacities differ; batch them together with stack_worlds")


def _check_vwe(initial: World, final: World, criteria: Criteria, rules: Any) -> Findings:
    passed = vwe_intent.check_criteria(initial, final, criteria)
    removed, added = vwe_intent.check_scope(initial, final, criteria)
    colliding = vwe_physics.find_collisions(final, rules)
    height = vwe_physics.classify_heights(initial, final)
    return Findings(passed, removed, added, colliding, jnp.zeros_like(colliding), height)


def _check_strict(initial: World, final: World, criteria: Criteria, rules: Any) -> Findings:
    pairing = pair(initial, final, rules)
    intent = strict_intent.check_intent(initial, final, pairing.untouched, criteria, rules)
    colliding = strict_physics.find_collisions(initial, final, pairing, rules)
    height, outside = strict_physics.classify_heights(initial, final, pairing.standing, rules)
    return Findings(*intent, colliding, outside, height)


def _verdict(found: Findings, final: World, criteria: Criteria, rules: Rules) -> Verdict:
    """For one world or a batch."""
    total = (criteria.kind != Kind.PADDING).sum(-1)
    scoped = (total > 0)[..., None] & rules.check_scope
    removed, added = found.removed & scoped, found.added & scoped
    share = found.passed.sum(-1).astype(final.position.dtype) / jnp.maximum(total, 1)
    return Verdict(
        reward=jnp.where((removed | added).any(-1), 0, share),
        passed=found.passed,
        illegally_removed=removed,
        illegally_added=added,
        colliding=found.colliding,
        height=found.height,
        out_of_bounds=found.out_of_bounds,
    )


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
