"""Counts what a traced program does on one device. XLA's own counts take a loop's body once."""

import math
from collections import Counter
from typing import Any

from vwjax.rl.plan.jaxprs import bodies_of, bytes_of, without_dead_code

COLLECTIVES = ("all_gather", "all_to_all", "psum", "reduce_scatter")
# For each pair of a query and a key, and each channel. The backward pass computes scores again.
_ATTENTION_FLOPS = {"dot_product_attention_fwd_wrapper": 4, "dot_product_attention_bwd_wrapper": 10}


def work_of(jaxpr: Any, axis_sizes: dict[str, int], expert_blocks: int) -> Counter[str]:
    """Returns the `flops` of its matrix products and attention, the `bytes` that those read and
    write, and the bytes that each of `COLLECTIVES` sends. The only loop of unknown length is over
    the experts' blocks, of which an even router fills `expert_blocks`."""
    return _work(without_dead_code(jaxpr), axis_sizes, expert_blocks)


def _work(jaxpr: Any, axis_sizes: dict[str, int], expert_blocks: int) -> Counter[str]:
    work = Counter[str]()
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        read, written = sum(map(bytes_of, equation.invars)), sum(map(bytes_of, equation.outvars))
        if flops := _flops(equation):
            work.update(flops=flops, bytes=read + written)
        if name in COLLECTIVES:
            axes = params.get("axis_name") or params["axes"]
            devices = math.prod(axis_sizes[a] for a in ([axes] if isinstance(axes, str) else axes))
            work[name] += (1 + (name == "psum")) * max(read, written) * (devices - 1) // devices
        repeats = {"scan": params.get("length"), "while": expert_blocks}.get(name, 1)
        for body in bodies_of(equation):
            work.update(
                {key: repeats * n for key, n in _work(body, axis_sizes, expert_blocks).items()}
            )
    return work


def _flops(equation: Any) -> int:
    name, shapes = equation.primitive.name, [var.aval.shape for var in equation.invars]
    if name == "dot_general":
        (summed, _), _ = equation.params["dimension_numbers"]
        return 2 * equation.outvars[0].aval.size * math.prod(shapes[0][axis] for axis in summed)
    if name in _ATTENTION_FLOPS:
        pairs_by_channels = math.prod(shapes[0]) * shapes[1][1]
        is_causal = "CAUSAL" in equation.params["mask_type"].name
        return _ATTENTION_FLOPS[name] * pairs_by_channels // (1 + is_causal)
    return 0
