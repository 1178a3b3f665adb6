"""`pcg_scene.json`: a world as the released renderer takes it, in centimetres and scales."""

from typing import Any

import numpy as np
import trimesh

from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.catalog import euler_angles
from vwjax.data.library import Library
from vwjax.data.value_types import AssetId, Point, Quaternion
from vwjax.sim.world import World
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient, validated

PCG_SCENE = "pcg_scene.json"


class _Actor(Lenient):
    typeId: AssetId
    name: str | None = None
    pos: Point  # centimetres
    rot: Quaternion = [0, 0, 0, 1]
    sca: Point = [1, 1, 1]


class _ActorList(Lenient):
    actors: list[_Actor]


def read_actors(written: object) -> list[JsonObject]:
    """Returns each actor's `name`, `typeId`, `pos` in metres, `rotate` and `sca`."""
    return [
        {
            "name": actor.typeId if actor.name is None else actor.name,
            "typeId": actor.typeId,
            "pos": [round(cm / 100, 5) for cm in actor.pos],
            "rotate": list(euler_angles(*actor.rot)),
            "sca": actor.sca,
        }
        for scene in validated(list[_ActorList], written)
        for actor in scene.actors
    ]


def map_of_actors(written: object, library: Library) -> maps.Map:
    """Converts actors to a map. An asset that the library lacks counts as a 1 m cube before its
    scale."""
    elements = read_actors(written)
    if not elements:
        raise InputError("has no actors")
    for element in elements:
        index = library.index_of_id.get(element["typeId"])
        native = (1, 1, 1) if index is None else library.assets[index].size
        element["Extend"] = np.abs(np.multiply(native, element.pop("sca"))).round(4).tolist()
    return {"actors": {"all": elements}}


def actors_of(case: Case, world: World) -> list[JsonObject]:
    """Returns a world in the form of `pcg_scene.json`, with every scattered instance."""
    drawn: Any = case.drawn(world)
    actors: list[JsonObject] = []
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
