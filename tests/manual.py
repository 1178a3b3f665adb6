"""The manual's pages, and the code in them."""

import re

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "experiments/README.md", *sorted(ROOT.glob("docs/*.md"))]


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def files_to_save(page):
    """Blocks that have a title are files that the reader is told to save."""
    return dict(re.findall('```\\w+ title="(.*?)"\n(.*?)```', page.read_text("utf-8"), re.S))
