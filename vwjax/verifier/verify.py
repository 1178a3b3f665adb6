"""Runs all four checks under either rule set."""

from collections.abc import Callable
from functools import partial
from typing import Literal, get_args

import chex
import jax
import jax.numpy as jnp

from vwjax.native.batching import for_one
from vwjax.sim.shapes import BOX, ShapeTable
from vwjax.sim.world import Tree, World, check_world, drawn_assets
from vwjax.utils.errors import InputError
from vwjax.verifier import native_call
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.rules import Rules, StrictRules, VweRules, precision
from vwjax.verifier.shape_tables import shapes_for, without_shapes
from vwjax.verifier.strict.bodies import bodies_of
from vwjax.verifier.strict.collision import find_collisions
from vwjax.verifier.strict.heights import classify_heights
from vwjax.verifier.strict.narrowed import pair_and_check
from vwjax.verifier.verdict import Findings, Verdict
from vwjax.verifier.vwe import intent as vwe_intent
from vwjax.verifier.vwe import physics as vwe_physics

Backend = Literal["auto", "native", "xla"]

_STRICT = StrictRules()
_SLOTS_PER_CPU_CHUNK = 2**15  # keeps a chunk in the processor's cache
_SLOTS_PER_GPU_CHUNK = 2**22


def verify(
    initial: World,
    final: World,
    criteria: Criteria,
    rules: Rules = _STRICT,
    shapes: ShapeTable | None = None,
) -> Verdict:
    """Checks one edited world against its criteria, and finds its physical faults.

    It is pure, so it works under `jit` and `vmap`, and it computes in the dtype of its input.
    Physical faults are reported, and never change the reward.

    Args:
        initial: The world before the edits, with N slots.
        final: The world after them, also with N slots.
        criteria: The C criteria of the request.
        rules: `StrictRules` or `VweRules`.
        shapes: A table from `shapes_for`. By default it has the shapes of the worlds' own assets,
            or under `jit` those of their whole library.
    """
    _check_shapes(initial, final, criteria, batch_axes=0)
    shapes = shapes or shapes_under(rules, initial, final)
    of_a_batch = for_one(
        lambda shapes, *batch: verify_on_device(*batch, shapes, rules, "xla"), shapes
    )
    return of_a_batch(*without_shapes(initial, final), criteria)


def verify_batch(
    initial: World,
    final: World,
    criteria: Criteria,
    rules: Rules = _STRICT,
    *,
    backend: Backend = "auto",
) -> Verdict:
    """Runs `verify` over a batch. It is jitted, uses bounded memory, and computes in float64 under
    `VweRules`.

    Args:
        initial: The worlds before the edits, of shape [B, N].
        final: The worlds after them, of the same shape.
        criteria: Their criteria [B, C], as `stack_criteria` makes them.
        rules: `StrictRules` or `VweRules`.
        backend: `native` is the C++ kernel for CPUs, and `xla` is pure JAX. `auto` takes the first
            where it is available.

    Returns:
        A verdict on the host, whose fields have a leading axis B.
    """
    _check_shapes(initial, final, criteria, batch_axes=1)
    inputs = (*without_shapes(initial, final), criteria, shapes_under(rules, initial, final))
    with precision(rules):
        return jax.device_get(verify_on_device(*inputs, rules, resolve_backend(backend)))


def shapes_under(rules: Rules, *worlds: World) -> ShapeTable:
    """Returns the table that a rule set needs for these worlds. `vwe` needs no mesh to be read."""
    return shapes_for(*worlds) if isinstance(rules, StrictRules) else shapes_for()


def resolve_backend(backend: Backend) -> str:
    usable = jax.default_backend() == "cpu" and native_call.available()
    if backend not in get_args(Backend) or (backend == "native" and not usable):
        raise InputError(
            f"the verifier has no back end {backend!r} here; native needs a CPU and a compiler"
        )
    return "native" if usable and backend != "xla" else "xla"


@partial(jax.jit, static_argnames=("rules", "backend", "phases"))
def verify_on_device(
    initial: World,
    final: World,
    criteria: Criteria,
    shapes: ShapeTable,
    rules: Rules,
    backend: str,
    phases: tuple[str, ...] = native_call.PHASES,
) -> Verdict:
    """Checks a batch, and leaves the verdict on the device. With fewer `phases`, only their own
    fields of the verdict are right. XLA needs no telling, since it drops whatever a program's
    outputs do not depend on."""
    if backend == "native":
        found = native_call.check(initial, final, criteria, shapes, rules, phases)
    elif isinstance(rules, VweRules):
        found = in_chunks(partial(_check_vwe, rules=rules), initial, final, criteria)
    else:
        found = _check_strict(initial, final, criteria, shapes, rules)
    return _verdict(found, final, criteria, shapes, rules)


def in_chunks(check: Callable[..., Tree], initial: World, final: World, criteria: Criteria) -> Tree:
    """Maps a function of one case over a batch, a chunk at a time."""
    worlds, chunk = len(final.active), chunk_size(final)
    # Padding the last chunk costs less than compiling the kernels again for a remainder.
    batch = jax.tree.map(
        lambda x: jnp.pad(x, [(0, -worlds % chunk)] + [(0, 0)] * (x.ndim - 1)),
        (initial, final, criteria),
    )
    results = jax.lax.map(lambda case: check(*case), batch, batch_size=chunk)
    return jax.tree.map(lambda x: x[:worlds], results)


def chunk_size(worlds: World) -> int:
    """Returns how many worlds of a batch the xla back end checks at once."""
    slots = _SLOTS_PER_CPU_CHUNK if jax.default_backend() == "cpu" else _SLOTS_PER_GPU_CHUNK
    return min(len(worlds.active), 1 << max((slots // worlds.capacity).bit_length() - 1, 0))


def _check_shapes(initial: World, final: World, criteria: Criteria, batch_axes: int) -> None:
    if initial.capacity != final.capacity:
        raise ValueError("the worlds' capacities differ; batch them together with stack_worlds")
    check_world(initial, batch_axes)
    check_world(final, batch_axes)
    chex.assert_shape(criteria.kind, (*final.active.shape[:-1], None))
    chex.assert_equal_shape([initial.active, final.active])


def _check_vwe(initial: World, final: World, criteria: Criteria, rules: VweRules) -> Findings:
    passed, removed, added = vwe_intent.check_intent(initial, final, criteria)
    colliding = vwe_physics.find_collisions(final, rules)
    height = vwe_physics.classify_heights(initial, final)
    return Findings(passed, removed, added, colliding, jnp.zeros_like(colliding), height)


def _check_strict(
    initial: World, final: World, criteria: Criteria, shapes: ShapeTable, rules: StrictRules
) -> Findings:
    """Checks a batch. The physical checks take all of it at once, since they share their work."""
    pairing, intent = in_chunks(partial(pair_and_check, rules=rules), initial, final, criteria)
    bodies = bodies_of(initial, shapes), bodies_of(final, shapes)
    colliding = find_collisions(*bodies, pairing, shapes, rules)
    height, outside = classify_heights(*bodies, initial.bounds, pairing.standing, shapes, rules)
    return Findings(*intent, colliding, outside, height)


def _verdict(
    found: Findings, final: World, criteria: Criteria, shapes: ShapeTable, rules: Rules
) -> Verdict:
    """Combines the findings for one world, or for a batch."""
    total = (criteria.kind != Kind.PADDING).sum(-1)
    scoped = (total > 0)[..., None] & rules.check_scope
    removed, added = found.removed & scoped, found.added & scoped
    share = found.passed.sum(-1).astype(final.position.dtype) / jnp.maximum(total, 1)
    lacks_shape = isinstance(rules, VweRules) or shapes.rows(drawn_assets(final)) == BOX
    return Verdict(
        reward=jnp.where((removed | added).any(-1), 0, share),
        passed=found.passed,
        illegally_removed=removed,
        illegally_added=added,
        colliding=found.colliding,
        height=found.height,
        out_of_bounds=found.out_of_bounds,
        judged_as_box=final.active & (final.scatter == 0) & lacks_shape,
    )
