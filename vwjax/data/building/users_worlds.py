"""A user's own worlds, as seeds for queries."""

from pathlib import Path

from vwjax.data import maps
from vwjax.data.case import catalog_for
from vwjax.data.case_files import INIT_MAP, QUERY
from vwjax.data.datasets.actors import PCG_SCENE, map_of_actors
from vwjax.data.library import Library
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_json
from vwjax.utils.records import read_model

_NO_THEME = "scene"


def read_users_worlds(folder: Path, library: Library) -> dict[str, tuple[str, maps.Map]]:
    """Returns each world's theme and map, by its path. A folder that has an `init_map.json` or a
    `pcg_scene.json` is one world. In any other folder, each JSON file is a map."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    worlds, layouts = {}, set()
    for path in sorted(folder.rglob("*.json")):
        main = next((n for n in (INIT_MAP, PCG_SCENE) if path.with_name(n).is_file()), path.name)
        if path.name != main or any(part[0] == "." for part in path.relative_to(folder).parts):
            continue
        source = read_json(path)
        with located(path):
            source = map_of_actors(source, library) if main == PCG_SCENE else source
            world = maps.read_world(source, catalog_for(source, library, {}), 1.0)
            if library.lacks_mesh(world).all():
                raise InputError("none of its objects is in the library; check --assets")
        if (layout := maps.layout_of(source)) not in layouts:  # a copy could reach another split
            worlds[path.relative_to(folder).with_suffix("").as_posix()] = _theme(path), source
        layouts.add(layout)
    if not worlds:
        raise InputError(f"{folder}: holds no map")
    return worlds


def _theme(path: Path) -> str:
    if not (query := path.with_name(QUERY)).is_file():
        return _NO_THEME
    return str(read_model(query, JsonObject).get("theme") or _NO_THEME)
