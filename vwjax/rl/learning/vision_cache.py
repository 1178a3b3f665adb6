"""What a frozen vision tower makes of each image, kept so that it encodes the image only once."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
from cachetools import LRUCache

from vwjax.rl.learning.in_parallel import in_parallel
from vwjax.rl.learning.network import Network, Weights, joined, nested
from vwjax.rl.learning.placement import ROWS_AND_TOKENS, Placement, to_host
from vwjax.rl.learning.rows import image_key
from vwjax.rl.learning.work import OPERATIONS, tower_operations

_PIXELS_AT_ONCE = 2**18  # on one device, or one image if that is larger


class VisionCache:
    """Holds features on the host, and drops the least recently used to stay within its budget.
    It encodes on this process's own devices."""

    def __init__(
        self, network: Network, placement: Placement, frozen: Weights, budget: int
    ) -> None:
        self._network, self._placement, self._tower = network, placement.local(), frozen["visual"]
        if self._placement != placement:
            self._tower = jax.tree.map(lambda x: self._placement.put(to_host(x)), self._tower)
        self.kept = LRUCache[bytes, np.ndarray](budget, getsizeof=lambda array: array.nbytes)
        self.encoded = 0  # images so far

    def features(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Returns features [tokens, levels, W] for each uint8 image [height, width, 3]. The images
        must be of one size."""
        keys = list(map(image_key, images))
        found = {key: self.kept[key] for key in keys if key in self.kept}
        missing = {key: image for key, image in zip(keys, images, strict=True) if key not in found}
        new = dict(zip(missing, self._encode(list(missing.values())), strict=True))
        self.kept.update(
            {key: each for key, each in new.items() if each.nbytes <= self.kept.maxsize}
        )
        found |= new
        return [found[key] for key in keys]

    def _encode(self, images: list[np.ndarray]) -> list[np.ndarray]:
        """Encodes images in chunks of one shape, so that one program serves and always rounds
        alike."""
        if not images:
            return []
        placement, each = self._placement, max(_PIXELS_AT_ONCE // images[0][..., 0].size, 1)
        grid = (placement.data_shards, placement.sequence_shards * each)
        size = grid[0] * grid[1]
        chunks = (
            placement.put(
                np.resize(images[at : at + size], (*grid, *images[0].shape)), ROWS_AND_TOKENS
            )
            for at in range(0, len(images), size)
        )
        encode = partial(_encode, self._network, placement, self._tower)
        features = map(to_host, in_parallel(encode, chunks, placement.mesh is None))
        encoded = [image.copy() for chunk in features for row in chunk for image in row]
        self.encoded += len(images)
        OPERATIONS.add(len(images) * tower_operations(self._network, images[0][..., 0].size))
        return encoded[: len(images)]


@partial(jax.jit, static_argnums=(0, 1))
def _encode(network: Network, placement: Placement, tower: Weights, images: jax.Array) -> jax.Array:
    def local(tower: Weights, images: jax.Array) -> jax.Array:
        # The decoder's weights are never used here, so XLA drops these stand-ins.
        shapes = network.shapes().items()
        blank = nested({place: jax.numpy.zeros(each.shape, each.dtype) for place, each in shapes})
        return network.bind(joined(blank, {"visual": tower})).encode(images)

    with network.precision():
        return placement.per_device(local, lambda _: ROWS_AND_TOKENS)(tower, images)
