"""Reads a user's picture."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from vwjax.utils.errors import InputError


def read_picture(file: Path | IO[bytes], name: object = None) -> np.ndarray:
    """Returns uint8 [H, W, 3], upright, and with white behind any clear part."""
    image = read_rgba(file, name)
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image).convert("RGB"))


def read_rgba(file: Path | IO[bytes], name: object = None) -> Image.Image:
    """Returns a picture upright, with 8 bits in each of four channels."""
    try:
        with Image.open(file) as image:
            return as_rgba(ImageOps.exif_transpose(image))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        cause = (
            getattr(error, "strerror", None)
            or "not a picture that can be read, such as a PNG or JPEG"
        )
        raise InputError(f"{name or file}: {cause}") from None


def as_rgba(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow's conversion would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGBA")
