"""Reads a user's picture."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from vwjax.utils.errors import InputError


def read_picture(file: Path | IO[bytes], name: object = None) -> np.ndarray:
    """Returns uint8 [H, W, 3], upright, and with white behind any clear part."""
    try:
        with Image.open(file) as image:
            upright = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        cause = (
            getattr(error, "strerror", None)
            or "not a picture that can be read, such as a PNG or JPEG"
        )
        raise InputError(f"{name or file}: {cause}") from None
    white = Image.new("RGBA", upright.size, "white")
    return np.asarray(Image.alpha_composite(white, upright).convert("RGB"))
