"""Five views from the native rasteriser, beside the xla one."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax

from vwjax.analysis.bench.timing import comparison, time_call
from vwjax.data.edit_queries import generate_case
from vwjax.render.draw import render, resolve_backend

_SIZES = {"720p": (1280, 720), "128x72": (128, 72)}


def run(sizes: tuple[int, ...]) -> Iterator[dict[str, Any]]:
    resolve_backend("native")
    for objects in sizes:
        case = generate_case(0, objects=objects)
        for label, size in _SIZES.items():
            inputs = jax.device_put((case.world, case.cameras(size), case.library.meshes))
            native, xla = (
                time_call(partial(render, *inputs, size=size, backend=name))
                for name in ("native", "xla")
            )
            row = comparison(
                f"render-xla-{label}-{objects}", native, xla, "ms per five views", "xla"
            )
            yield {**row, "baseline_compile_s": round(xla.compile_s, 2)}
