"""Compares a mesh with the picture that it was made from, through a pretrained image encoder."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from vwjax.data.library import Asset, Library
from vwjax.data.portraits import turntable
from vwjax.utils.errors import InputError
from vwjax.utils.extras import require

DEFAULT_ENCODER = "facebook/dinov2-small"
LEAST_LIKENESS = 0.6
_SIDE, _MARGIN = 224, 12
_YAWS = (-60, -30, 0, 30, 60, 180)  # a picture shows a front, and the mesh may face away
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_BACKGROUND = 24  # levels of a channel, within which a pixel is of the border's colour


class Likeness:
    def __init__(self, encoder: str = DEFAULT_ENCODER) -> None:
        """`encoder` is the Hub name or folder of a DINOv2 model."""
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


def _framed(picture: np.ndarray) -> np.ndarray:
    """Puts the subject in the middle of a white square, so that only the subject is compared."""
    border = np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    is_subject = (np.abs(picture - np.median(border, axis=0)) > _BACKGROUND).any(-1)
    cleared = Image.fromarray(np.where(is_subject[..., None], picture, 255).astype(np.uint8))
    subject = cleared.crop(Image.fromarray(is_subject).getbbox())
    inner = ImageOps.pad(subject, (_SIDE - 2 * _MARGIN,) * 2, color="white")
    return np.asarray(ImageOps.expand(inner, _MARGIN, "white"))
