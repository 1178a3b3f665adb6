"""How a model takes a view: at what size, as which tokens, and at which positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from vwjax.models.config import ModelConfig, SmolVisionConfig
from vwjax.utils.errors import InputError

QWEN_VISION_TOKENS = ("<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>")
_SMOL_FENCE, _SMOL_GLOBAL = "<fake_token_around_image>", "<global-img>"


@dataclass(frozen=True, kw_only=True)
class ImageFormat:
    size: tuple[int, int]  # width and height, which the model's processor would leave as they are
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


def read_image_format(folder: Path, config: ModelConfig, view: tuple[int, int]) -> ImageFormat:
    """Asks the model's own image processor how it would resize views of this width and height."""
    import transformers  # slow to import

    vision, side = config.vision, config.vision.token_side
    if isinstance(vision, SmolVisionConfig):
        processor = transformers.Idefics3ImageProcessorPil.from_pretrained(folder)
        width = height = vision.image_size  # one tile, with no splitting
        family = {"before": (_SMOL_FENCE, _SMOL_GLOBAL), "after": (_SMOL_FENCE,)}
        reserved: tuple[str, ...] = (_SMOL_FENCE, _SMOL_GLOBAL, "<image>")
    else:
        processor = transformers.Qwen2VLImageProcessorPil.from_pretrained(folder)
        limits = (processor.size["shortest_edge"], processor.size["longest_edge"])
        width, height = qwen_size(view, side, *limits)
        family, reserved = {}, QWEN_VISION_TOKENS
    if {*processor.image_mean, *processor.image_std} != {0.5}:
        raise InputError(f"{folder}: only an image_mean and image_std of 0.5 are supported")
    return ImageFormat(
        size=(width, height),
        resample=int(processor.resample),
        token=config.image_token_id,
        grid=(height // side, width // side),
        reserved=reserved,
        has_grid_positions=not family,
        **family,
    )


def qwen_size(view: tuple[int, int], side: int, least: int, most: int) -> tuple[int, int]:
    """Returns the width and height that Qwen's processor gives a view: whole tokens of `side`, and
    from `least` to `most` pixels."""
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

    return smart_resize(view[1], view[0], side, least, most)[::-1]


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


def processor_options(model: ModelConfig) -> dict[str, object]:
    """Returns the options that make a transformers processor take an image as it is sent."""
    if not isinstance(model.vision, SmolVisionConfig):
        return {}
    return {"do_image_splitting": False, "size": {"longest_edge": model.vision.image_size}}
