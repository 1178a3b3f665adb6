"""Fills in a page from `pages/`. Every value is escaped."""

import base64
import hashlib
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import jinja2

from vwjax.utils.files import write_bytes, write_text

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("vwjax.reports", "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


_LARGEST_PAGE = 20 * 2**20
_PICTURE = re.compile(r'src="data:image/(png|jpeg);base64,([^"]+)"')
_PICTURE_FILE = re.compile(r"[0-9a-f]{32}\.(png|jpeg)")


def render_page(template: str, path: Path, **values: object) -> None:
    """Writes a page as one file. A large page's pictures go in `pictures_beside` it instead, from
    where the browser loads them as they come into view."""
    page, folder, used = _PAGES.get_template(template).render(values), pictures_beside(path), set()

    def moved_out(picture: re.Match[str]) -> str:
        content = base64.b64decode(picture[2])
        used.add(name := f"{hashlib.sha256(content).hexdigest()[:32]}.{picture[1]}")
        if not (folder / name).exists():
            write_bytes(folder / name, content)
        return f'src="{quote(folder.name)}/{name}"'

    write_text(path, _PICTURE.sub(moved_out, page) if len(page) > _LARGEST_PAGE else page)
    for file in folder.glob("*"):
        if _PICTURE_FILE.fullmatch(file.name) and file.name not in used:
            file.unlink()
    with suppress(OSError):  # it is absent, or in use
        folder.rmdir()


def pictures_beside(page: Path) -> Path:
    return page.parent / f"{page.stem}_files"
