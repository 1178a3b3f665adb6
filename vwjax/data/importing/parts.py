"""The triangles that each format's reader returns, by material and in the file's own frame."""

import io
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from vwjax.data.importing.links import Links
from vwjax.utils.errors import InputError
from vwjax.utils.pictures import as_rgba

Wrap = Literal["repeat", "clamp", "mirror"]

MAX_FACES = 2_000_000
# The columns of a corner. Colours are sRGB from 0 to 1, and v runs down the image.
POSITION, UV, COLOUR, ALPHA = np.s_[..., 0:3], np.s_[..., 3:5], np.s_[..., 5:8], np.s_[..., 8]


@dataclass(frozen=True, eq=False)
class Material:
    image: Image.Image | None = None  # RGBA
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")  # along u and v
    cutoff: float = 0.0  # a surface with less alpha than this is not there
    is_blended: bool = False  # a viewer shows what lies behind, as far as alpha allows


@dataclass(frozen=True)
class MeshPart:
    corners: np.ndarray  # [T, 3, 9], anticlockwise from outside
    material: Material


def corners_of(
    positions: np.ndarray, uv: np.ndarray, colours: np.ndarray, alpha: np.ndarray | float
) -> np.ndarray:
    """Returns corners [..., 9] from positions [..., 3] and values that broadcast to them."""
    corners = np.empty((*positions.shape[:-1], 9))
    corners[POSITION], corners[UV], corners[COLOUR], corners[ALPHA] = positions, uv, colours, alpha
    return corners


def check_face_count(faces: int, least: int = 0) -> None:
    if not least <= faces <= MAX_FACES:
        raise InputError(f"has {faces:,} triangles; a model needs 1 to {MAX_FACES:,}")


def read_image(data: bytes, links: Links) -> Image.Image | None:
    try:
        return as_rgba(Image.open(io.BytesIO(data)))
    except OSError:
        links.warnings.append("a texture cannot be read, so it is drawn without it")
        return None


def has_clear_texels(image: Image.Image) -> bool:
    return image.getchannel("A").getextrema() != (255, 255)
