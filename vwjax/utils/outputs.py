"""Keeps a command from replacing a file that it did not write and its user did not name.

A page is known for ours by its title, and a picture by the software that it names.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from vwjax.utils.errors import InputError

SOFTWARE = "vwjax"
_PNG_MARK = f"tEXtSoftware\0{SOFTWARE}".encode()
_HEAD_BYTES = 1024


def refuse_existing(paths: Iterable[Path]) -> None:
    if found := next((path for path in paths if path.exists()), None):
        raise InputError(
            f"{found}: is not this command's own output, so it is not replaced. "
            "Move it, or choose another --out."
        )


def check_own_page(path: Path, title: str, *beside: Path) -> None:
    """Refuses to replace a page that is not ours. The files `beside` it are ours if it is."""
    if f"<title>{title}</title>".encode() not in _head(path):
        refuse_existing([path, *beside])


def check_own_picture(path: Path, *beside: Path) -> None:
    """Refuses to replace a picture that is not ours. The files `beside` it are ours if it is."""
    if _PNG_MARK not in _head(path):
        refuse_existing([path, *beside])


def save_picture(path: Path, pixels: np.ndarray) -> None:
    """Saves uint8 [H, W, 3] as a PNG that is marked as ours."""
    (info := PngImagePlugin.PngInfo()).add_text("Software", SOFTWARE)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "png", pnginfo=info)


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
