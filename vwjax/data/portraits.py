"""Pictures of single assets, for contact sheets and for a model to caption."""

from collections.abc import Sequence

import jax
import numpy as np

from vwjax.data import maps
from vwjax.data.catalog import Catalog
from vwjax.data.library import Asset, Library
from vwjax.render.cameras import fit_cameras
from vwjax.render.draw import render
from vwjax.render.look import Look
from vwjax.sim.world import stack_worlds

_YAW = 25  # shows a side as well as the front
_LOOK = Look(ground=False, antialias=True, levels_of_detail=False)


def portraits(library: Library, assets: Sequence[Asset], side: int) -> np.ndarray:
    """Draws five views of each asset, scaled to fill them, as uint8 [assets, 5, side, side, 3]."""
    catalog, pictures = Catalog(library, {}, open_library=True), []
    at_once = 1 if len(assets) == 1 else 16
    for start in range(0, len(assets), at_once):
        chosen = [assets[min(index, len(assets) - 1)] for index in range(start, start + at_once)]
        sizes = np.array([asset.size for asset in chosen])
        sizes *= 10 / np.maximum(sizes.max(-1, keepdims=True), 1e-6)
        elements = [
            {"name": each.name, "typeId": each.id, "pos": [0, 0, 0], "Extend": size, "rotate": _YAW}
            for each, size in zip(chosen, sizes.tolist(), strict=True)
        ]
        worlds = stack_worlds([maps.read_world({"": {"": [e]}}, catalog, 1.0) for e in elements])
        cos, sin = np.cos(np.radians(_YAW)), np.sin(np.radians(_YAW))
        high = sizes @ np.array([[cos, sin, 0], [sin, cos, 0], [0, 0, 2]]) / 2
        cameras = fit_cameras(high * (-1, -1, 0), high, (side, side))
        meshes = library.meshes_for(worlds)
        pictures.append(render(worlds, cameras, meshes, size=(side, side), look=_LOOK))
    return np.concatenate(jax.device_get(pictures))[: len(assets)]
