"""Case folders in VWE-Bench's layout."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from vwjax.data import fields, maps
from vwjax.data.case import Case, catalog_for, extend_scale
from vwjax.data.catalog import read_offers
from vwjax.data.library import Library, builtin_library
from vwjax.data.map_writer import write_map
from vwjax.data.scatter import read_scatter_cache
from vwjax.data.tasks.queries import read_criteria, route_of
from vwjax.render.cameras import LENS_MM, VIEWS, Cameras
from vwjax.sim.world import World
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import read_json, write_json

QUERY, INIT_MAP, FINAL_MAP = "query.json", "init_map.json", "final_map.json"
COMPONENTS, CAMERAS, SCATTER = "component_info.json", "camera_params.json", "scatter_cache.json"
OPERATIONS = "operations.json"


def read_case(folder: str | Path, library: Library | None = None) -> Case:
    """Reads a case folder. Assets that `library` lacks are drawn as boxes."""
    return read_case_from(Path(folder), library or builtin_library(), INIT_MAP)


def read_case_from(folder: Path, library: Library, map_file: str) -> Case:
    """The case as if it started from `map_file`, with all that is needed to draw it."""
    case = read_unrendered_case(folder, library, map_file)
    for name in (CAMERAS, SCATTER):
        places = [folder / name, folder.resolve().parent / name]
        if path := next((place for place in places if place.is_file()), None):
            written = read_json(path)
            with located(path):
                case = with_side_file(case, name, written)
    return case


def with_side_file(case: Case, name: str, written: Any) -> Case:
    case = replace(case, side_files=case.side_files | {name: written})
    if name == CAMERAS:
        return replace(case, fixed_cameras=_read_cameras(written))
    return replace(case, scatter_cache=read_scatter_cache(written))


def read_unrendered_case(folder: Path, library: Library, map_file: str = INIT_MAP) -> Case:
    """Only what scoring needs, so that a broken camera file cannot cost a case its score."""
    query = read_json(folder / QUERY)
    with located(folder / QUERY):
        fields.mapping(query)
    if not query.get("verification_criteria") and (folder / OPERATIONS).is_file():
        operations = read_json(folder / OPERATIONS)
        with located(folder / OPERATIONS):
            query["verification_criteria"] = _criteria_of_operations(operations)
    starts_empty = route_of(query) == "generate" and map_file == INIT_MAP
    source = (
        {} if starts_empty and not (folder / map_file).exists() else read_json(folder / map_file)
    )
    components = read_json(folder / COMPONENTS) if (folder / COMPONENTS).is_file() else None
    places = (folder / QUERY, folder / map_file, folder / COMPONENTS)
    return build_case(folder.resolve().name, query, source, components, library, places)


def build_case(
    case_id: str,
    query: dict[str, Any],
    source: Any,
    components: Any,
    library: Library,
    places: tuple[object, object, object],
) -> Case:
    """`places` says, for errors, where the query, the map and the components came from."""
    query_place, map_place, components_place = places
    with located(components_place):
        whitelist = read_offers(components or {})
    with located(map_place):
        catalog = catalog_for(source, library, whitelist, route_of(query) == "generate")
        world = maps.read_world(source, catalog, extend_scale(query))
    with located(query_place):
        criteria = read_criteria(query, catalog)
    return Case(
        id=case_id,
        world=world,
        criteria=criteria,
        query=query,
        source=source,
        catalog=catalog,
        side_files={COMPONENTS: components} if components else {},
    )


def write_case(case: Case, folder: str | Path, final: World | None = None) -> None:
    """Writes a case folder. With `final`, the edited world, it is a result folder."""
    files = {QUERY: case.query, INIT_MAP: case.source, **case.side_files}
    if final is not None:
        files[FINAL_MAP] = write_map(case, jax.device_get(final))
    for name, content in files.items():
        write_json(Path(folder) / name, content)


def _criteria_of_operations(operations: Any) -> list[Any]:
    if isinstance(operations, dict):
        operations = fields.get(operations, "operations", fields.sequence)
    listed = [fields.mapping(op).get("verification_criteria") for op in fields.sequence(operations)]
    return [c for each in listed if each for c in (each if isinstance(each, list) else [each])]


def _read_cameras(written: Any) -> Cameras:
    eye, target = (
        fields.get(fields.mapping(written), key, _five_points) for key in ("cam_pos", "cam_target")
    )
    lens: Any = np.float64(fields.get(written, "lens", fields.number, LENS_MM))
    if lens <= 0:
        raise InputError("lens: expected millimetres above 0")
    if (eye == target).all(-1).any():
        raise InputError("cam_target: a camera looks at its own position")
    return Cameras(eye=eye, target=target, lens=lens)


def _five_points(written: Any) -> Any:
    lines = [line.split(",") for line in fields.text(written).splitlines() if line.strip()]
    try:
        points = np.array([fields.point([float(n) for n in line]) for line in lines])
    except ValueError:
        points = np.empty(0)
    if len(points) != len(VIEWS):
        raise InputError("expected five lines of x,y,z")
    return points * (1, -1, 1)  # the file is in Blender's right-handed frame
