"""Fills in a page from `pages/`. Every value is escaped."""

from pathlib import Path

import jinja2

from vwjax.utils.files import write_text

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("vwjax.reports", "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def render_page(template: str, path: Path, **values: object) -> None:
    write_text(path, _PAGES.get_template(template).render(values))
