"""Finds the shapes of the objects in some worlds, through the worlds' own library."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.typing import ArrayLike

from vwjax.sim.shapes import ShapeStore, ShapeTable
from vwjax.sim.world import World, drawn_assets
from vwjax.utils.errors import InputError

_NO_SHAPES = ShapeStore([], lambda assets: [])


def shapes_for(*worlds: World, assets: ArrayLike | Sequence[int] = ()) -> ShapeTable:
    """Returns a table with the shapes of every object in these worlds or batches.

    Shapes are made on first use, and kept with their library. Under `jit` the worlds' assets are
    not known, so the table then has the shapes of the whole library.

    Args:
        worlds: Worlds or batches of one library.
        assets: Indices of more assets to include, such as those that edits will add.
    """
    if len(stores := {world.shapes for world in worlds} - {None}) > 1:
        raise ValueError("the worlds must share a library")
    store = next(iter(stores), None) or _NO_SHAPES
    fields = [each for world in worlds for each in (world.active, world.asset, world.name)]
    fields += jax.tree.leaves(assets)
    if store.is_complete:
        return store.table()
    if not any(isinstance(each, jax.core.Tracer) for each in fields):
        used = [np.asarray(drawn_assets(world))[np.asarray(world.active)] for world in worlds]
        return store.table(np.concatenate([*used, np.ravel(assets).astype(int)]))
    if store.is_remote:
        raise InputError(
            "shapes: under jit, every mesh of this library would be downloaded. Call "
            "shapes_for(worlds) outside jit, and pass the result as `shapes`"
        )
    return store.table()


def without_shapes(*worlds: World) -> tuple[World, ...]:
    """Drops the worlds' references to their library, so that libraries share compiled programs."""
    return tuple(world.replace(shapes=None) for world in worlds)
