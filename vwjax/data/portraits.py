"""Pictures of single assets, for contact sheets and for a model to caption."""

from collections.abc import Sequence

import jax
import numpy as np

from vwjax.data import maps
from vwjax.data.catalog import Catalog
from vwjax.data.library import Asset, Library
from vwjax.render.cameras import VIEWS, fit_cameras, only_views
from vwjax.render.draw import render
from vwjax.render.look import Look
from vwjax.sim.world import stack_worlds

_YAW = 25  # shows a side as well as the front
_LOOK = Look(ground=False, antialias=True, levels_of_detail=False)


def portraits(library: Library, assets: Sequence[Asset], side: int) -> np.ndarray:
    """Draws five views of each asset, scaled to fill them, as uint8 [assets, 5, side, side, 3]."""
    at_once, pictures = 1 if len(assets) == 1 else 16, []
    for start in range(0, len(assets), at_once):
        chosen = [assets[min(index, len(assets) - 1)] for index in range(start, start + at_once)]
        pictures.append(_drawn(library, chosen, np.full(at_once, _YAW), side, VIEWS))
    return np.concatenate(jax.device_get(pictures))[: len(assets)]


def turntable(library: Library, asset: Asset, yaws: Sequence[float], side: int) -> np.ndarray:
    """Draws an asset from the front at each yaw, as uint8 [yaws, side, side, 3]."""
    return np.asarray(_drawn(library, [asset] * len(yaws), np.array(yaws), side, ["front"]))[:, 0]


def _drawn(
    library: Library, assets: Sequence[Asset], yaws: np.ndarray, side: int, views: Sequence[str]
) -> jax.Array:
    catalog, sizes = (
        Catalog(library, {}, open_library=True),
        np.array([a.size for a in assets], float),
    )
    sizes *= 10 / np.maximum(sizes.max(-1, keepdims=True), 1e-6)
    elements = [
        {"name": each.name, "typeId": each.id, "pos": [0, 0, 0], "Extend": size, "rotate": yaw}
        for each, size, yaw in zip(assets, sizes.tolist(), yaws.tolist(), strict=True)
    ]
    worlds = stack_worlds([maps.read_world({"": {"": [e]}}, catalog, 1.0) for e in elements])
    (x, y, z), cos, sin = (
        sizes.T,
        np.abs(np.cos(np.radians(yaws))),
        np.abs(np.sin(np.radians(yaws))),
    )
    high = np.stack([(cos * x + sin * y) / 2, (sin * x + cos * y) / 2, z], -1)
    cameras = only_views(fit_cameras(high * (-1, -1, 0), high, (side, side)), views)
    return render(worlds, cameras, library.meshes_for(worlds), size=(side, side), look=_LOOK)
