"""A user's own worlds, as seeds for queries."""

from pathlib import Path

from vwjax.data import fields, maps
from vwjax.data.case import catalog_for
from vwjax.data.case_files import INIT_MAP, QUERY
from vwjax.data.datasets.actors import PCG_SCENE, map_of_actors
from vwjax.data.library import Library
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import read_json

_NO_THEME = "scene"


def read_users_worlds(folder: Path, library: Library) -> dict[str, tuple[str, maps.Map]]:
    """Each one's theme and map, by its path. A folder with an `init_map.json` or a `pcg_scene.json`
    is one world. In any other, each JSON file is a map."""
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
                raise InputError("has no object of the library's; is --assets the right one?")
        if (layout := maps.layout_of(source)) not in layouts:  # a copy could reach another split
            worlds[path.relative_to(folder).with_suffix("").as_posix()] = _theme(path), source
        layouts.add(layout)
    if not worlds:
        raise InputError(f"{folder}: holds no map")
    return worlds


def _theme(path: Path) -> str:
    if not (query := path.with_name(QUERY)).is_file():
        return _NO_THEME
    written = read_json(query)
    with located(query):
        return fields.get(fields.mapping(written), "theme", fields.text, "") or _NO_THEME
