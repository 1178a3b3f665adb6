"""The worlds that benchmarks and the profiler run on, in the buckets that training uses."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from vwjax.agent.calls import parse_calls
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.solution_calls import solution_text
from vwjax.agent.tools import EditTool
from vwjax.data.case import Case
from vwjax.data.library import Library, asset_with_mesh, builtin_library
from vwjax.data.maps import MAX_ELEMENTS
from vwjax.data.tasks.edits import generate_case
from vwjax.data.writing.small_worlds import AREA_PER_OBJECT
from vwjax.envs.problems import AssetTable
from vwjax.render.cameras import Cameras, fit_cameras
from vwjax.render.draw import render_layers
from vwjax.render.look import SKY_ID
from vwjax.render.meshes import Mesh, MeshTable, Surface, weld
from vwjax.sim.edits import Edit, step_batch
from vwjax.sim.world import World, stack_worlds, take
from vwjax.utils.errors import InputError
from vwjax.verifier.criteria import Criteria, criteria_from_rows, stack_criteria

ROOM = EpisodeSettings().room
FACES = 420
_DISTINCT_OBJECTS = 2**15  # generating more would take longer than the benchmarks do
_MOST_DISTINCT = 128
_MOST_SLOTS = 2**26
_EDITS = 4
_PROBE_WIDTH = 128
_LEAST_COVERAGE = 0.52


def check_workload(batches: tuple[int, ...], sizes: tuple[int, ...]) -> None:
    if not (
        batches
        and sizes
        and min(batches) >= 1
        and _EDITS <= min(sizes) <= max(sizes) <= MAX_ELEMENTS
    ):
        raise InputError(
            f"a batch needs at least 1 world, each with {_EDITS} to {MAX_ELEMENTS} objects"
        )
    if max(batches) * (max(sizes) + ROOM) > _MOST_SLOTS:
        raise InputError(f"a batch may have at most {_MOST_SLOTS:,} slots over all of its worlds")


def repeats(worlds: int, objects: int) -> np.ndarray:
    """Returns the number of the distinct world that each world of a batch repeats."""
    return np.arange(worlds) % min(_MOST_DISTINCT, _DISTINCT_OBJECTS // objects)


@functools.cache
def requested_edits(distinct: int, objects: int) -> tuple[World, Edit, Criteria]:
    """Returns worlds with four edits each, and their criteria. Every other world also has a stray
    edit, which lifts an object."""
    cases = [generate_case(index, objects=objects, edits=_EDITS) for index in range(distinct)]
    turns = []
    for index, case in enumerate(cases):
        calls = parse_calls(solution_text(case), _EDITS)
        stray = [Edit.translate(int(case.world.instance_id[0]), (1, 1, 2))] * (index % 2)
        turns.append([call.edit(case) for call in calls if isinstance(call, EditTool)] + stray)
    initial = stack_worlds([case.world for case in cases], room=ROOM)
    return initial, Edit.stack(turns), stack_criteria([case.criteria for case in cases])


def edited_worlds(worlds: int, objects: int) -> tuple[World, World, Criteria]:
    """Returns float64 worlds before and after `requested_edits`, and their criteria."""
    copies = repeats(worlds, objects)
    initial, edits, criteria = requested_edits(int(copies.max()) + 1, objects)
    with jax.enable_x64(True):
        final, _ = jax.device_get(step_batch(initial, edits))
    return take((initial, final, criteria), copies)


def random_constructions(
    library: Library, worlds: int, objects: int
) -> tuple[World, World, Criteria]:
    """Returns empty worlds, the same with solid assets added at random places and yaws, and no
    criteria. Each has as much ground as in a generated world, but nothing keeps them apart."""
    table, random = AssetTable(library), np.random.default_rng(0)
    solid = table.solid(np.array([asset.read_mesh is not None for asset in library.assets]))
    if not len(solid):
        raise InputError("--assets: the library has no solid asset with a mesh")
    side = (objects * AREA_PER_OBJECT) ** 0.5
    final: Any = jax.vmap(functools.partial(table.world, side=side, room=ROOM))(
        random.choice(solid, (worlds, objects)),
        random.uniform(0, side, (worlds, objects, 2)),
        random.uniform(0, 360, (worlds, objects)),
    )
    final = jax.device_get(final)
    nothing = take(stack_criteria([criteria_from_rows([])]), np.zeros(worlds, int))
    return final.replace(active=np.zeros_like(final.active)), final, nothing


def disturbed_worlds(worlds: int, objects: int, seed: int) -> tuple[World, World, Criteria]:
    """Returns `edited_worlds` with more done to some objects of each: they are put in or on
    another, lifted, sunk, turned, enlarged or deleted."""
    initial, final, criteria = edited_worlds(worlds, objects)
    random, rows = np.random.default_rng(seed), np.arange(worlds)
    fields: Any = jax.tree.map(np.array, final)
    for _ in range(3):
        slot, other = ((rows, each) for each in random.integers(objects, size=(2, worlds)))
        harm = random.integers(8, size=worlds)
        onto = fields.position[other] + np.outer((harm == 1) * fields.size[other][:, 2], (0, 0, 1))
        fields.position[slot] = np.where(harm[:, None] < 3, onto, fields.position[slot])
        fields.position[*slot, 2] += 6 * (harm == 3) - 6 * (harm == 4)
        fields.rotation[*slot, 2] += 20 * (harm == 5)
        fields.active[slot] &= harm != 6
        for lengths in (fields.size, fields.extend):
            lengths[slot] *= 1 + 2 * (harm[:, None] == 2)
    return initial, fields, criteria


@functools.cache
def fine_library() -> Library:
    """Returns the built-in assets, cut into 420 triangles each, and with no coarser level."""
    assets = []
    for asset in builtin_library().assets:
        assert asset.read_mesh is not None
        mesh = Mesh((_subdivided(asset.read_mesh().levels[0], np.array(asset.size)),))
        described = {key: getattr(asset, key) for key in ("id", "name", "category", "size")}
        assets.append(asset_with_mesh(mesh, **described))
    return Library(assets)


def _subdivided(surface: Surface, size: np.ndarray) -> Surface:
    """Halves the longest edge, in each face that has it, until there are enough faces."""
    (points, faces), colours = weld(surface.triangles), surface.mean_colours
    while len(faces) < FACES:
        edges = np.stack([faces, np.roll(faces, -1, axis=1)], -1).reshape(-1, 2)
        ends = edges[np.square(np.diff(points[edges], axis=1) * size).sum((1, 2)).argmax()]
        cut = np.isin(faces, ends).sum(-1) == 2
        halves = [np.where(faces[cut] == end, len(points), faces[cut]) for end in ends]
        points = np.vstack([points, points[ends].mean(0)])
        faces = np.vstack([faces[~cut], *halves])
        colours = np.vstack([colours[~cut], colours[cut], colours[cut]])
    return Surface.plain(points[faces], colours)


@dataclass(frozen=True)
class Stage:
    """Worlds with cameras in which each fills at least half of every view."""

    cases: list[Case]
    worlds: World
    cameras: Cameras
    meshes: MeshTable
    coverage: float  # of the emptiest view
    movers: np.ndarray  # [B] the id of an object that shows in the top view


def staged(library: Library, worlds: int, objects: int, size: tuple[int, int]) -> Stage:
    copies = repeats(worlds, objects)
    cases = [generate_case(i, objects=objects, library=library) for i in range(copies.max() + 1)]
    batch = stack_worlds([case.world for case in cases], room=ROOM)
    meshes, probe = (
        library.meshes_for(batch),
        (_PROBE_WIDTH, _PROBE_WIDTH * size[1] // size[0] or 1),
    )
    cameras = fit_cameras(0 * batch.bounds[:, 1], batch.bounds[:, 1] * (1, 1, 0), size)
    while True:
        instance = np.asarray(render_layers(batch, cameras, meshes, size=probe).instance)
        coverage = (instance != SKY_ID).mean((-1, -2))
        if coverage.min() >= _LEAST_COVERAGE:
            break
        closer = np.where(coverage < _LEAST_COVERAGE, 0.97, 1)[..., None]
        cameras = cameras.replace(eye=cameras.target + (cameras.eye - cameras.target) * closer)

    random = np.random.default_rng(0)
    shown = [np.unique(top[top > 0]) for top in instance[:, -1]]
    framed = [replace(case, fixed_cameras=take(cameras, i)) for i, case in enumerate(cases)]
    return Stage(
        [framed[number] for number in copies],
        *take((batch, cameras), copies),
        meshes,
        round(float(coverage.min()), 2),
        np.array([random.choice(shown[number]) for number in copies]),
    )
