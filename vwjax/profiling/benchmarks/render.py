"""Times five views against llvmpipe and the xla rasteriser, and times a redraw after one edit."""

import itertools
import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from vwjax.data.library import Library
from vwjax.profiling.benchmarks import llvmpipe
from vwjax.profiling.benchmarks.timing import BenchmarkLine, comparison, time_calls
from vwjax.profiling.benchmarks.workloads import Stage, staged
from vwjax.render import native_call, nvdiffrast_call
from vwjax.render.backends import Backend, resolve_backend
from vwjax.render.cameras import VIEWS
from vwjax.render.draw import on_host, render, repaint
from vwjax.render.film import Film
from vwjax.render.look import Look
from vwjax.render.scene import scenes_of
from vwjax.sim.edits import Edit, step_batch
from vwjax.sim.world import World

SIZES = {"720p": (1280, 720), "128x72": (128, 72)}
SAME_TRIANGLES = Look(levels_of_detail=False)
UNIT = "ms per five views"
_WORLDS = 16
_GPU_PIXELS = 2**23  # of one view, over a batch
_AVX2_LANES = 8
_LEAST_AGREEMENT = 0.98  # OpenGL snaps corners to a grid, and blends depth otherwise


def run(library: Library, sizes: tuple[int, ...]) -> Iterator[BenchmarkLine]:
    """Yields the rasteriser's benchmarks. The first of `sizes` is used for every case, and the
    others for full 720p draws."""
    first, *others = sizes
    resolve_backend("native")
    try:
        beside = partial(_beside_llvmpipe, llvmpipe.open_context(), library)
    except llvmpipe.NoOpenGlError as error:
        logging.getLogger(__name__).warning(
            "The llvmpipe cases are left out (%s). They need the bench extra, and Mesa's EGL: "
            "on Debian, libegl1 and libgl1-mesa-dri.",
            error,
        )
    else:
        for label, objects in [*itertools.product(SIZES, [first]), *(("720p", n) for n in others)]:
            yield beside(f"render-{label}-{objects}", objects, SIZES[label], native_call.WIDEST)
        yield beside(f"render-avx2-720p-{first}", first, SIZES["720p"], _AVX2_LANES)
    yield _redraw(library, first)
    yield from beside_xla(library, first)


def full_draws(
    stage: Stage, size: tuple[int, int], backend: Backend = "auto", lanes: int = native_call.WIDEST
) -> Callable[[], jax.Array]:
    """Draws the batch into the frames of the draw before, which is the fastest way."""
    worlds, cameras, meshes = inputs = jax.device_put((stage.worlds, stage.cameras, stage.meshes))
    frames = None

    def draw() -> jax.Array:
        nonlocal frames
        if frames is None or lanes == native_call.WIDEST:
            frames = render(*inputs, size=size, look=SAME_TRIANGLES, backend=backend, reuse=frames)
        else:
            scenes = scenes_of(*on_host((worlds, cameras, meshes)), size[0], SAME_TRIANGLES)
            frames = repaint(frames, scenes, on_host(meshes), None, SAME_TRIANGLES, lanes)
        return frames

    return draw


def moved(stage: Stage) -> World:
    """Returns each world after one visible edit."""
    edits = Edit.stack([[Edit.translate(mover, (2, 1, 0))] for mover in stage.movers])
    return step_batch(stage.worlds, edits)[0]


def beside_xla(library: Library, objects: int) -> Iterator[BenchmarkLine]:
    """Times the default rasteriser beside `xla`. On a GPU, ours draws a large batch. xla draws a
    view at a time, so it gets one world."""
    cases: dict[str, Backend] = {"render-xla": resolve_backend("auto")}
    if nvdiffrast_call.usable():
        cases["render-nvdiffrast"] = resolve_backend("nvdiffrast")
    for (label, size), (case, backend) in itertools.product(SIZES.items(), cases.items()):
        worlds = _GPU_PIXELS // (size[0] * size[1]) if jax.default_backend() == "gpu" else 1
        many, one = (staged(library, count, objects, size) for count in (worlds, 1))
        ours, xla = time_calls(full_draws(many, size, backend), full_draws(one, size, "xla"))
        ours = ours.scaled(1 / worlds)
        yield comparison(f"{case}-{label}-{objects}", ours, xla, UNIT, "xla") | {
            "backend": backend,
            "views_per_s": round(len(VIEWS) / ours.ms * 1e3),
            "baseline_compile_s": round(xla.compile_s, 2),
        }


def _beside_llvmpipe(
    context: Any, library: Library, case: str, objects: int, size: tuple[int, int], lanes: int
) -> BenchmarkLine:
    stage = staged(library, _WORLDS, objects, size)
    scenes = scenes_of(stage.worlds, stage.cameras, stage.meshes, size[0], SAME_TRIANGLES)
    draws: list[Callable[[], jax.Array | np.ndarray]] = [
        full_draws(stage, size, "native", lanes),
        llvmpipe.Llvmpipe(context, scenes, stage.worlds.bounds, stage.meshes, size).draw,
    ]
    ours, baseline = (timing.scaled(1 / _WORLDS) for timing in time_calls(*draws))
    mine, theirs = (np.asarray(draw()[0], np.int16) for draw in draws)
    agreement = float((np.abs(mine - theirs).max(-1) <= 2).mean())
    if agreement < _LEAST_AGREEMENT:
        raise AssertionError(f"{case}: llvmpipe's picture agrees on only {agreement:.1%} of pixels")
    return comparison(case, ours, baseline, UNIT, "llvmpipe") | {
        "agreement": round(agreement, 4),
        "coverage": stage.coverage,
        "triangles": int(scenes.parts[..., 1].sum()) // _WORLDS,
    }


def _redraw(library: Library, objects: int) -> BenchmarkLine:
    size = SIZES["720p"]
    stage = staged(library, _WORLDS, objects, size)
    options: dict[str, Any] = {"size": size, "look": SAME_TRIANGLES, "backend": "native"}
    film = Film(stage.worlds, stage.cameras, stage.meshes, **options)
    states = on_host(jax.device_put([stage.worlds, moved(stage)]))
    timings = time_calls(
        lambda: film.advance(states[(film.turn + 1) % 2]), full_draws(stage, size, "native")
    )
    expected = [np.asarray(render(s, stage.cameras, stage.meshes, **options)) for s in states]
    for index in range(_WORLDS):
        assert not np.array_equal(expected[0][index], expected[1][index]), "an edit is not visible"
        for turn in (0, 1, film.turn - 1, film.turn):
            assert np.array_equal(film.frames(index, turn), expected[turn % 2][index])
    ours, baseline = (timing.scaled(1 / _WORLDS) for timing in timings)
    return comparison(f"redraw-720p-{objects}", ours, baseline, UNIT, "our full draw")
