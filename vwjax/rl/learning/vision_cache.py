"""What a frozen vision tower makes of each image, kept so that it encodes the image only once."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from vwjax.rl.learning.network import Network, Weights, joined, nested
from vwjax.rl.learning.placement import ROWS_AND_TOKENS, Placement, to_host

_PIXELS_AT_ONCE = 2**18  # on one device, or one image if that is larger


def image_key(image: np.ndarray) -> bytes:
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.digest()


class VisionCache:
    """Holds features on the host, and drops the least recently used to stay within its budget.

    On a mesh, every process must ask for the same images in the same order.
    """

    def __init__(
        self, network: Network, placement: Placement, frozen: Weights, budget: int
    ) -> None:
        self._network, self._placement, self._tower = network, placement, frozen["visual"]
        self._features: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self.budget, self.held = budget, 0  # bytes
        self.encoded = 0  # images so far

    def features(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """[tokens, levels, W] for each uint8 [height, width, 3]. The images are of one size."""
        keys = list(map(image_key, images))
        found = {key: self._features[key] for key in keys if key in self._features}
        missing = {key: image for key, image in zip(keys, images, strict=True) if key not in found}
        for key, features in zip(missing, self._encode(list(missing.values())), strict=True):
            found[key] = self._features[key] = features
            self.held += features.nbytes
        for key in found:
            self._features.move_to_end(key)
        while self.held > self.budget:
            self.held -= self._features.popitem(last=False)[1].nbytes
        return [found[key] for key in keys]

    def _encode(self, images: list[np.ndarray]) -> list[np.ndarray]:
        """In chunks of one shape, so that one program serves and always rounds alike."""
        if not images:
            return []
        placement, encoded = self._placement, list[np.ndarray]()
        each = max(_PIXELS_AT_ONCE // images[0][..., 0].size, 1)
        grid = (placement.data_shards, placement.sequence_shards * each)
        for start in range(0, len(images), size := grid[0] * grid[1]):
            chunk = images[start : start + size]
            pixels = np.resize(np.stack(chunk), (*grid, *chunk[0].shape))
            placed = placement.put(pixels, ROWS_AND_TOKENS)
            features = to_host(_encode(self._network, placement, self._tower, placed))
            encoded += map(np.copy, features.reshape(size, *features.shape[2:])[: len(chunk)])
        self.encoded += len(images)
        return encoded


@partial(jax.jit, static_argnums=(0, 1))
def _encode(network: Network, placement: Placement, tower: Weights, images: jax.Array) -> jax.Array:
    def local(tower: Weights, images: jax.Array) -> jax.Array:
        # The decoder's weights are never used here, so XLA drops these stand-ins.
        shapes = network.shapes().items()
        blank = nested({place: jax.numpy.zeros(each.shape, each.dtype) for place, each in shapes})
        return network.bind(joined(blank, {"visual": tower})).encode(images)

    with network.precision():
        return placement.per_device(local, lambda _: ROWS_AND_TOKENS)(tower, images)
