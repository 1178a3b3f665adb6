"""Where arrays live, on one device or on a mesh of them.

A batch's rows are split along the two data axes, and their tokens along `sequence`. Weights,
gradients and optimiser state are split along all three. The data axes are the odd and the even
factor of their count, because few of a model's dimensions divide by a count such as 24.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from vwjax.models.execution import Shard, is_shard
from vwjax.sim.world import Tree
from vwjax.utils.errors import InputError

AXES = ("data_odd", "data_even", "sequence")
ROWS_AND_TOKENS = PartitionSpec(AXES[:2], AXES[2])


def mesh_shape(devices: int, sequence_shards: int) -> tuple[int, int, int]:
    if devices % sequence_shards:
        raise InputError(
            f"learner.sequence_shards: {sequence_shards} does not divide the {devices} device(s)"
        )
    data = devices // sequence_shards
    even = data & -data
    return data // even, even, sequence_shards


@dataclass(frozen=True)
class Placement:
    mesh: Mesh | AbstractMesh | None = None  # none on one device

    @classmethod
    def on_all_devices(cls, sequence_shards: int) -> "Placement":
        shape = mesh_shape(jax.device_count(), sequence_shards)
        return cls(Mesh(np.reshape(jax.devices(), shape), AXES) if math.prod(shape) > 1 else None)

    def local(self) -> "Placement":
        """Returns a placement on this process's own devices."""
        if self.mesh is None or jax.process_count() == 1:
            return self
        shape = mesh_shape(jax.local_device_count(), 1)
        devices = np.reshape(jax.local_devices(), shape)
        return Placement(Mesh(devices, AXES) if devices.size > 1 else None)

    def processes_of_shards(self) -> list[set[int]]:
        """Returns the processes that hold each data shard's rows."""
        assert isinstance(self.mesh, Mesh)
        shards = self.mesh.devices.reshape(self.data_shards, -1)
        return [{device.process_index for device in shard} for shard in shards]

    @property
    def data_shards(self) -> int:
        return self.mesh.size // self.sequence_shards if self.mesh else 1

    @property
    def sequence_shards(self) -> int:
        return self.mesh.shape[AXES[2]] if self.mesh else 1

    @property
    def sequence_axis(self) -> str | None:
        return AXES[2] if self.sequence_shards > 1 else None

    def spec(self, shape: tuple[int, ...]) -> PartitionSpec:
        """Returns how an array is sharded. Each mesh axis splits the first dimension of a matrix
        that it divides, if there is one. `sequence` goes first, so that it splits the experts."""
        left, axes = list(shape), [list[str]() for _ in shape]
        sizes = list(self.mesh.shape.items()) if self.mesh and len(shape) > 1 else []
        for axis, size in sizes[-1:] + sizes[:-1]:
            fits = [dimension for dimension, length in enumerate(left) if length % size == 0]
            if size > 1 and fits:
                left[fits[0]] //= size
                axes[fits[0]].append(axis)
        return PartitionSpec(*(tuple(each) or None for each in axes))

    def sharding(self, shape: tuple[int, ...]) -> NamedSharding | None:
        return NamedSharding(self.mesh, self.spec(shape)) if self.mesh else None

    def put(self, array: np.ndarray, spec: PartitionSpec | None = None) -> jax.Array:
        """Shards an array over the devices. Each process reads only its own devices'
        parts."""
        if self.mesh is None:
            return jax.device_put(array)
        sharding = NamedSharding(self.mesh, spec or self.spec(array.shape))
        return jax.make_array_from_callback(array.shape, sharding, lambda part: array[part])

    def put_rows(self, batch: Tree) -> Tree:
        """Shards each array of a batch by its rows and tokens."""
        if self.mesh is None:
            return jax.device_put(batch)
        return jax.tree.map(lambda array: self.put(array, ROWS_AND_TOKENS), batch)

    def constrain(self, tree: Tree) -> Tree:
        """Shards a tree of arrays that have the shapes of weights. Call it under `jit`."""
        if self.mesh is None:
            return tree
        shardings = jax.tree.map(lambda array: self.sharding(array.shape), tree)
        return jax.lax.with_sharding_constraint(tree, shardings)

    def per_device(self, function: Callable[..., Any], outputs: Callable[[Any], Any]) -> Any:
        """Lifts `function(weights, batch)`, which gets `Shard`s and its own part of the batch.
        `outputs` makes the result's specs from the weights'."""
        if self.mesh is None:
            return function

        def lifted(weights: Any, batch: Any) -> Any:
            specs = jax.tree.map(lambda array: self.spec(array.shape), weights)
            return jax.shard_map(
                lambda parts, rows: function(jax.tree.map(Shard, parts, specs), rows),
                mesh=self.mesh,
                in_specs=(specs, ROWS_AND_TOKENS),
                out_specs=outputs(specs),
                check_vma=False,
            )(weights, batch)

        return lifted

    def total(self, tree: Tree) -> Tree:
        """Sums over the devices that hold the same part of each array. Call it inside
        `per_device`."""

        def summed(node: Any) -> Any:
            split = jax.tree.leaves(list(node.spec)) if is_shard(node) else []
            array = node.array if is_shard(node) else node
            return jax.lax.psum(array, tuple(axis for axis in AXES if axis not in split))

        return jax.tree.map(summed, tree, is_leaf=is_shard) if self.mesh else tree


def to_host(array: jax.Array) -> np.ndarray:
    """Gathers a sharded array on the host. Every process must call it."""
    if isinstance(array, jax.Array) and not array.is_fully_addressable:
        return multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)
