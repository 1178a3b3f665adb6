"""How a model takes a view: at what size, as which tokens, and at which positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

Size = tuple[int, int]  # width and height


@dataclass(frozen=True, kw_only=True)
class ImageFormat:
    size: Size  # which the model's processor would leave as they are
    resample: int  # Pillow's filter
    token: int
    grid: tuple[int, int]  # rows and columns of tokens
    before: tuple[str, ...] = ()  # what the processor puts around an image's tokens
    after: tuple[str, ...] = ()
    reserved: tuple[str, ...]  # tokens that a reply must never hold
    has_grid_positions: bool

    @property
    def tokens(self) -> int:
        return self.grid[0] * self.grid[1]

    def fit(self, views: np.ndarray) -> np.ndarray:
        """Resizes views [I, height, width, 3] to the model's size. The sampler and the learner both
        read the result."""
        if views.shape[2:0:-1] == self.size:
            return views
        if not len(views):
            return np.zeros((0, *self.size[::-1], 3), np.uint8)
        resized = (Image.fromarray(view).resize(self.size, self.resample) for view in views)
        return np.stack(list(map(np.asarray, resized)))

    def positions(self, tokens: np.ndarray, start: int) -> tuple[np.ndarray, int]:
        is_image = (tokens == self.token) & self.has_grid_positions
        return mrope_positions(is_image, [self.grid] * (is_image.sum() // self.tokens), start)


def mrope_positions(
    is_image: np.ndarray, grids: Sequence[tuple[int, int]], start: int = 0
) -> tuple[np.ndarray, int]:
    """Returns each token's time, row and column [T, 3], and the position that follows them. `grids`
    gives each image's rows and columns of tokens. An image advances the position by its longer
    side."""
    steps, offsets = np.where(is_image, 0, 1), np.zeros((len(is_image), 3), np.int32)
    places, used = np.flatnonzero(is_image), 0
    if len(places) != sum(rows * columns for rows, columns in grids):
        raise ValueError("the image placeholders do not match the images")
    for rows, columns in grids:
        image = places[used : (used := used + rows * columns)]
        offsets[image, 1], offsets[image, 2] = np.divmod(np.arange(rows * columns), columns)
        steps[image[-1]] = max(rows, columns)
    times = start + np.cumsum(steps) - steps
    return (times[:, None] + offsets).astype(np.int32), start + int(steps.sum())
