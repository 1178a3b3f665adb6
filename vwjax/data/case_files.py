"""Case folders in VWE-Bench's layout."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import numpy as np
from pydantic import BaseModel, BeforeValidator, Field

from vwjax.data import maps
from vwjax.data.case import Case, catalog_for, extend_scale
from vwjax.data.catalog import read_offers
from vwjax.data.library import Library
from vwjax.data.library_files import write_library
from vwjax.data.map_writer import write_map
from vwjax.data.queries import read_criteria, route_of
from vwjax.data.scatter import read_scatter_cache
from vwjax.data.value_types import Count, Number, Point
from vwjax.render.cameras import LENS_MM, VIEWS, Cameras
from vwjax.sim.world import World, drawn_assets
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_json, write_json
from vwjax.utils.records import Lenient, read_model, validated

QUERY, INIT_MAP, FINAL_MAP = "query.json", "init_map.json", "final_map.json"
COMPONENTS, CAMERAS, SCATTER = "component_info.json", "camera_params.json", "scatter_cache.json"
OPERATIONS, ASSETS, _OWN_LIBRARY = "operations.json", "assets.json", "library"

_Side = Annotated[Number, Field(ge=1, le=maps.MAX_SIDE_M)]
_MapSize: Any = Annotated[
    tuple[_Side, _Side],
    BeforeValidator(lambda size: size if isinstance(size, list) else [size] * 2),
]


class LibraryRecord(BaseModel):
    version: Literal[1] = 1
    data: str  # as `--data` takes it. A relative path starts from the case's folder


def read_case_from(folder: Path, library: Library, map_file: str = INIT_MAP) -> Case:
    """Reads a case as if it started from `map_file`, with its cameras and scatter cache."""
    case = read_unrendered_case(folder, library, map_file)
    for name in (CAMERAS, SCATTER):
        places = [folder / name, folder.resolve().parent / name]
        if path := next((place for place in places if place.is_file()), None):
            written = read_json(path)
            with located(path):
                case = with_side_file(case, name, written)
    return case


def with_side_file(case: Case, name: str, written: object) -> Case:
    case = replace(case, side_files=case.side_files | {name: written})
    if name == CAMERAS:
        return replace(case, fixed_cameras=_read_cameras(written))
    return replace(case, scatter_cache=read_scatter_cache(written))


def read_unrendered_case(folder: Path, library: Library, map_file: str = INIT_MAP) -> Case:
    """Reads only what scoring needs, so that a broken camera file cannot cost a case its score."""
    query = read_model(folder / QUERY, JsonObject)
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
    query: JsonObject,
    source: maps.Map,
    components: JsonObject | None,
    library: Library,
    places: tuple[object, object, object],
) -> Case:
    """Builds a case from parsed JSON. `places` names the sources of the query, the map and the
    components, for error messages."""
    query_place, map_place, components_place = places
    with located(query_place), located("map_size"):
        if route_of(query) == "generate" and query.get("map_size") is not None:
            source = maps.with_size(source, *validated(_MapSize, query["map_size"]))
    with located(components_place):
        whitelist = read_offers(components or {})
    with located(map_place):
        catalog = catalog_for(source, library, whitelist, route_of(query) == "generate")
        world = maps.read_world(source, catalog, extend_scale(query))
    with located(query_place):
        criteria = read_criteria(query, catalog)
        with located("objects_allowed"):
            validated(Count, query.get("objects_allowed") or 0)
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
    """Writes a case folder in VWE-Bench's layout, with a record of which library it uses.

    Args:
        case: The case to write.
        folder: Where to write it. It is made if it does not exist.
        final: The case's world after some edits. If it is given, the folder also gets
            `final_map.json`, and `vwjax score` can score it.
    """
    write_library_record(case, Path(folder), [case.world, *[final] * (final is not None)])
    files = {QUERY: case.query, INIT_MAP: case.source, **case.side_files}
    if final is not None:
        files[FINAL_MAP] = write_map(case, jax.device_get(final))
    for name, content in files.items():
        write_json(Path(folder) / name, content)


def write_library_record(case: Case, folder: Path, worlds: Sequence[Any]) -> None:
    """Writes the file that names a case folder's library. A library that was made in memory has no
    name, so the worlds' own assets are saved too."""
    if (data := case.library.source) is None:
        used = {
            n for w in worlds for n in np.asarray(drawn_assets(w))[np.asarray(w.active)].tolist()
        }
        kept = (a for n, a in enumerate(case.library.assets) if n in used and a.read_mesh)
        write_library(folder / (data := _OWN_LIBRARY), Library(kept))
    write_json(folder / ASSETS, LibraryRecord(data=data).model_dump())


def _criteria_of_operations(written: object) -> list[object]:
    operations = written.get("operations") if isinstance(written, dict) else written
    listed = [each.get("verification_criteria") for each in validated(list[JsonObject], operations)]
    return [c for each in listed if each for c in (each if isinstance(each, list) else [each])]


def _lines_of_numbers(text: object) -> list[list[float]]:
    lines = [line.split(",") for line in str(text).splitlines() if line.strip()]
    if [len(line) for line in lines] != [3] * len(VIEWS):
        raise ValueError("expected five lines of x,y,z")
    return [[float(number) for number in line] for line in lines]


class _CameraFile(Lenient):
    cam_pos: Annotated[list[Point], BeforeValidator(_lines_of_numbers)]
    cam_target: Annotated[list[Point], BeforeValidator(_lines_of_numbers)]
    lens: Number = Field(default=LENS_MM, gt=0)


def _read_cameras(written: object) -> Cameras:
    read = validated(_CameraFile, written)
    # The file is in Blender's right-handed frame.
    eye, target = np.array([read.cam_pos, read.cam_target]) * (1, -1, 1)
    if (eye == target).all(-1).any():
        raise InputError("cam_target: a camera looks at its own position")
    return Cameras(eye=eye, target=target, lens=np.float64(read.lens))  # type: ignore[arg-type]
