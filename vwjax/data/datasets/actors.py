"""`pcg_scene.json`: a world as the released renderer takes it, in centimetres and scales."""

from typing import Any

import numpy as np
import trimesh

from vwjax.data import fields, maps
from vwjax.data.case import Case
from vwjax.data.catalog import euler_angles
from vwjax.data.library import Library
from vwjax.sim.world import World
from vwjax.utils.errors import InputError, located

PCG_SCENE = "pcg_scene.json"


def read_actors(written: Any) -> list[dict[str, Any]]:
    """Each with its `typeId`, and `pos` in metres, `rotate` and `sca`."""
    actors = []
    for scene in fields.sequence(written):
        for index, actor in enumerate(fields.get(fields.mapping(scene), "actors", fields.sequence)):
            with located(f"actors[{index}]"):
                asset_id = fields.get(fields.mapping(actor), "typeId", fields.asset_id)
                read = {
                    "name": fields.get(actor, "name", fields.text, asset_id),
                    "typeId": asset_id,
                    "pos": [round(cm / 100, 5) for cm in fields.get(actor, "pos", fields.point)],
                    "rotate": list(fields.get(actor, "rot", euler_angles, (0, 0, 0))),
                    "sca": fields.get(actor, "sca", fields.point, [1, 1, 1]),
                }
            actors.append(read)
    return actors


def map_of_actors(written: Any, library: Library) -> maps.Map:
    """An asset that the library lacks is taken for a cube of 1 m before its scale."""
    elements = read_actors(written)
    if not elements:
        raise InputError("has no actors")
    for element in elements:
        index = library.index_of_id.get(element["typeId"])
        native = (1, 1, 1) if index is None else library.assets[index].size
        element["Extend"] = np.abs(np.multiply(native, element.pop("sca"))).round(4).tolist()
    return {"actors": {"all": elements}}


def actors_of(case: Case, world: World) -> list[dict[str, Any]]:
    """As `pcg_scene.json` holds them, with every scattered instance."""
    drawn: Any = case.drawn(world)
    actors: list[dict[str, Any]] = []
    for slot in np.flatnonzero(drawn.active & (drawn.scatter == 0) & (drawn.asset >= 0)):
        name, number = case.catalog.name(drawn.name[slot]), drawn.asset[slot]
        offer, assets = case.catalog.whitelist.get(name), case.library.assets
        native = np.array(assets[number].size if number < len(assets) else (0, 0, 0))
        if offer and offer.asset_id == case.catalog.asset_id(number):
            native = np.array(offer.size)
        scale = np.divide(drawn.size[slot], native, out=np.ones(3), where=native > 0)
        w, x, y, z = trimesh.transformations.quaternion_from_euler(
            *np.radians(drawn.rotation[slot])
        )
        actor = {
            "name": name,
            "typeId": case.catalog.asset_id(number),
            "pos": (100 * drawn.position[slot].astype(float)).round(3).tolist(),
            "rot": np.round([x, y, z, w], 4).tolist(),
            "sca": scale.round(4).tolist(),
        }
        actors.append(actor | {"id": len(actors)})
    return [{"actors": actors}]
