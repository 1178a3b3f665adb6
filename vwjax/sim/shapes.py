"""The compact solids from which collision and support are judged.

A shape lies in its mesh's unit box, so an object's size is its scale. The box's floor is a grid of
columns, and each column holds a few vertical spans of solid. Some of the spans, spread evenly, are
also listed as probes, which the kernels look up in another shape's columns.

Axes: A assets, S shapes, P probes.
"""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

# verifier/native/solid.h has the same numbers.
COLUMNS = 64  # along each side
SPANS = 4  # in a column
TOP = 255  # the height of the unit box, in the steps in which spans are stored
PROBES = 128
EMPTY_SPAN = (TOP, 0)
BOX = 0  # the row of a solid box, which stands in for an asset that has no mesh

_LEAST_ROWS = 32


@dataclass(frozen=True, eq=False)
class Shape:
    """The solid of one mesh."""

    columns: np.ndarray  # [COLUMNS, COLUMNS, SPANS, 2] uint8: each span's bottom and top
    probes: np.ndarray  # [P, 4] uint8: a column's x and y, and the bottom and top of a span in it
    centre: np.ndarray  # [3] float32 centre of volume, in the unit box


class ShapeTable(struct.PyTreeNode):
    """A library's shapes, in the form that the verifier reads. `shapes_for` gives one. Its last
    row is always empty."""

    row_of_asset: jax.Array  # [A] int32, padded with BOX
    columns: jax.Array  # [S * COLUMNS * COLUMNS, SPANS / 2] uint32, with a byte for each number
    probes: jax.Array  # [S, P] uint32, likewise
    centres: jax.Array  # [S, 3]

    def rows(self, assets: jax.Array) -> jax.Array:
        """Returns each asset's row. An asset that the library does not know gets `BOX`."""
        last = len(self.row_of_asset) - 1
        return self.row_of_asset[jnp.where((assets < 0) | (assets > last), last, assets)]


class ShapeStore:
    """The shapes of one library's assets, each made when it is first needed. Worlds refer to their
    library's store, which is how the verifier finds their shapes."""

    def __init__(
        self,
        meshes: Sequence[Hashable | None],
        make: Callable[[list[int]], list[Shape]],
        is_remote: bool = False,
    ) -> None:
        """Makes an empty store. `meshes` identifies each asset's mesh, or is None where it has
        none. `make` gives the shapes of some assets, and returns one object for assets that share a
        shape."""
        self.is_remote = is_remote  # its meshes are downloaded as they are needed
        self._meshes, self._make, self._hash = tuple(meshes), make, hash(tuple(meshes))
        self._is_missing = np.array([*(mesh is not None for mesh in meshes), False])
        self._row_of_asset = np.full(_rounded_up(len(meshes) + 1), BOX, np.int32)
        self._rows: dict[Shape, int] = {_solid_box(): BOX}
        self._table: ShapeTable | None = None
        self._lock = threading.Lock()

    # JAX compares the stores of two worlds, and reuses a compiled program if they are equal.
    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, ShapeStore) and self._meshes == other._meshes)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return ShapeStore, (self._meshes, self._make, self.is_remote)

    @property
    def is_complete(self) -> bool:
        """Whether every asset's shape has been made."""
        return not self._is_missing.any()

    def shape_of(self, asset: int) -> Shape | None:
        """Returns one asset's shape, or None if it has no mesh."""
        self._make_missing(np.array([asset]))
        row = self._row_of_asset[np.clip(asset, -1, len(self._meshes))]
        return None if row == BOX else list(self._rows)[row]

    def table(self, assets: np.ndarray | None = None) -> ShapeTable:
        """Returns a table that has the shapes of these assets, or by default of all."""
        self._make_missing(np.arange(len(self._meshes)) if assets is None else assets)
        with self._lock:
            if self._table is None:
                self._table = _table_of(list(self._rows), self._row_of_asset.copy())
            return self._table

    def _make_missing(self, assets: np.ndarray) -> None:
        with self._lock:
            assets = assets.clip(-1, len(self._meshes))
            if missing := np.unique(assets[self._is_missing[assets]]).tolist():
                for asset, shape in zip(missing, self._make(missing), strict=True):
                    self._row_of_asset[asset] = self._rows.setdefault(shape, len(self._rows))
                self._is_missing[missing], self._table = False, None


@functools.cache
def _solid_box() -> Shape:
    columns = np.full((COLUMNS, COLUMNS, SPANS, 2), EMPTY_SPAN, np.uint8)
    columns[:, :, 0] = (0, TOP)
    steps = np.linspace(0, COLUMNS - 1, int(PROBES**0.5)).round()
    probes = np.array([(x, y, 0, TOP) for x in steps for y in steps], np.uint8)
    return Shape(columns, np.resize(probes, (PROBES, 4)), np.array([0, 0, 0.5], np.float32))


def _rounded_up(rows: int) -> int:
    """Rounds a table's length to a power of two, so that a growing table seldom recompiles."""
    return max(_LEAST_ROWS, 1 << (rows - 1).bit_length())


def _table_of(shapes: list[Shape], row_of_asset: np.ndarray) -> ShapeTable:
    nothing = replace(shapes[BOX], columns=np.full_like(shapes[BOX].columns, EMPTY_SPAN))
    shapes = shapes + [nothing] * (_rounded_up(len(shapes) + 1) - len(shapes))
    arrays = {
        "row_of_asset": row_of_asset,
        "columns": np.stack([s.columns for s in shapes]).reshape(-1, SPANS * 2).view("<u4"),
        "probes": np.stack([s.probes for s in shapes]).view("<u4")[..., 0],
        "centres": np.stack([s.centre for s in shapes]),
    }
    with jax.ensure_compile_time_eval():  # a store keeps the table, so it must not be a tracer
        return ShapeTable(**{name: jnp.asarray(array) for name, array in arrays.items()})
