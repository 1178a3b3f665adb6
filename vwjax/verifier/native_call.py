"""Calls the C++ kernels in `native/` through `jax.ffi`.

XLA's CPU code makes a pass over every slot for each step of a search. These kernels visit only
the few objects that a search concerns. Fields are passed in the order of `native/case.h`.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from vwjax import native
from vwjax.sim.shapes import COLUMNS, PROBES, SPANS, ShapeTable
from vwjax.sim.world import World
from vwjax.verifier.criteria import Criteria
from vwjax.verifier.rules import Rules, StrictRules
from vwjax.verifier.verdict import Findings

PHASES = ("pairing", "criteria", "scope", "collision", "support", "shapes")  # as `Phase` in case.h

MOST_LANES = 16  # floats in a vector. Tests lower it, to run the code for older processors

_HANDLER = "VwjaxVerify"
_WORLD_INTEGERS = ("name", "asset", "scatter", "exempt", "marks", "order")
_WORLD_REALS = ("position", "rotation", "size", "extend", "bounds")
_THRESHOLDS = (
    *("collision_slack", "collision_volume", "collision_share", "support_gap", "subject_radius"),
    *("still_length", "still_angle", "reach", "allowance", "collision_depth", "flat_height"),
)


def available() -> bool:
    return native.load("vwjax.verifier._kernels", _HANDLER) is not None


@jax.named_scope("native_checks")
def check(
    initial: World,
    final: World,
    criteria: Criteria,
    shapes: ShapeTable,
    rules: Rules,
    phases: Sequence[str] = PHASES,
) -> Findings:
    """Runs all four checks on a batch. The findings of any phase that is left out are zero."""
    phases = ("pairing", *phases) if phases else ()
    real = jnp.promote_types(final.position.dtype, jnp.float32)
    (cases, slots), length = final.active.shape, criteria.kind.shape[-1]

    # The kernels trust these types and shapes, so a mismatch must fail here.
    def arrays(
        tree: object, names: tuple[str, ...], dtype: DTypeLike, rows: int
    ) -> list[jax.Array]:
        def shape(name: str) -> tuple[int, ...]:
            point = name in (*_WORLD_REALS, "origin", "target")
            return (cases, 2 if name == "bounds" else rows, *(3,) * point)

        return [getattr(tree, name).astype(dtype).reshape(shape(name)) for name in names]

    inputs = []
    for world in (initial, final):
        inputs += arrays(world, ("active",), bool, slots)
        inputs += arrays(world, _WORLD_INTEGERS, jnp.int32, slots)
        inputs += arrays(world, _WORLD_REALS, real, slots)
    inputs += arrays(criteria, ("kind", "name", "asset", "count"), jnp.int32, length)
    inputs += arrays(criteria, ("origin", "target", "yaw", "tolerance", "length"), real, length)

    outputs = [((cases, length), bool), *[((cases, slots), bool)] * 4, ((cases, slots), jnp.int32)]
    call = jax.ffi.ffi_call(_HANDLER, [jax.ShapeDtypeStruct(*each) for each in outputs])
    return Findings(
        *call(
            shapes.row_of_asset.astype(jnp.int32),
            shapes.columns.astype(jnp.uint32).reshape(len(shapes.probes), COLUMNS**2, SPANS // 2),
            shapes.probes.astype(jnp.uint32).reshape(len(shapes.centres), PROBES),
            shapes.centres.astype(jnp.float32).reshape(-1, 3),
            *inputs,
            strict=isinstance(rules, StrictRules),
            thresholds=np.array([getattr(rules, name, 0.0) for name in _THRESHOLDS], np.float64),
            phases=np.int32(sum(1 << bit for bit, name in enumerate(PHASES) if name in phases)),
            lanes=np.int32(MOST_LANES),
            threads=np.int32(native.usable_cores()),
        )
    )
