"""Compares a mesh with the picture that it was made from, through a pretrained image encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy.ndimage import binary_fill_holes

from vwjax.data.library import Asset, Library
from vwjax.data.portraits import turntable
from vwjax.utils.errors import InputError
from vwjax.utils.extras import require
from vwjax.utils.pictures import read_rgba

DEFAULT_ENCODER = "facebook/dinov2-small"
LEAST_LIKENESS = 0.6
_SIDE, _MARGIN = 224, 12
_YAWS = (-60, -30, 0, 30, 60, 180)  # a picture shows a front, and the mesh may face away
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_BACKGROUND = 24  # levels of a channel, within which a pixel is of the border's colour
_MOST_OF_THE_BORDER = 0.5  # that a subject may touch


class Likeness:
    def __init__(self, encoder: str = DEFAULT_ENCODER) -> None:
        """Loads a DINOv2 model from its Hub name or folder."""
        self._torch, transformers = (
            require("torch", "generate"),
            require("transformers", "generate"),
        )
        transformers.logging.disable_progress_bar()
        try:
            self._model = transformers.Dinov2Model.from_pretrained(encoder).eval()
        except (OSError, ValueError) as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(
                f"{encoder}: not a DINOv2 model's folder or Hub name: {cause}"
            ) from None

    def of(self, asset: Asset, picture: np.ndarray) -> float:
        """Returns the cosine between the picture and the view of the mesh that is most like it."""
        return float((self.of_views(asset) @ self.encode([picture])[0]).max())

    def of_views(self, asset: Asset) -> np.ndarray:
        return self.encode(list(turntable(Library([asset]), asset, _YAWS, _SIDE)))

    def encode(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """Returns unit vectors [P, D]."""
        pixels = (np.stack(list(map(_framed, pictures))) / 255 - _MEAN) / _DEVIATION
        with self._torch.inference_mode():
            batch = self._torch.from_numpy(pixels.transpose(0, 3, 1, 2).astype(np.float32))
            vectors = self._model(pixel_values=batch).pooler_output.numpy()
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def cut_out(path: Path) -> np.ndarray:
    """Reads a picture as uint8 [H, W, 4], and makes its background clear unless a part of it
    already is. Hunyuan3D-2.1 models whatever is opaque, so it would make a wall of a background."""
    pixels = np.array(read_rgba(path))
    if (pixels[..., 3] == 255).all():
        is_subject = binary_fill_holes(_unlike_the_border(pixels[..., :3]))
        if not is_subject.any() or _border(is_subject).mean() > _MOST_OF_THE_BORDER:
            raise InputError(f"{path}: expected a subject on a plain or a clear background")
        pixels[..., 3] = 255 * is_subject
    return pixels


def _border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _unlike_the_border(picture: np.ndarray) -> np.ndarray:
    return (np.abs(picture - np.median(_border(picture), axis=0)) > _BACKGROUND).any(-1)


def _framed(picture: np.ndarray) -> np.ndarray:
    """Puts the subject in the middle of a white square, so that only the subject is compared."""
    is_subject = _unlike_the_border(picture)
    cleared = Image.fromarray(np.where(is_subject[..., None], picture, 255).astype(np.uint8))
    subject = cleared.crop(Image.fromarray(is_subject).getbbox())
    inner = ImageOps.pad(subject, (_SIDE - 2 * _MARGIN,) * 2, color="white")
    return np.asarray(ImageOps.expand(inner, _MARGIN, "white"))
