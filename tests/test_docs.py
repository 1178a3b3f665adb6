import re
import runpy

import pytest

from tests.helpers import ROOT
from tests.manual import PAGES, blocks, page_name

EXAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(blocks(page, "python"))
}


@pytest.mark.integration
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path, monkeypatch):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[name], {})


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_api_reference_is_current_and_describes_every_export():
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    page = script["page"]()
    assert page == script["PAGE"].read_text("utf-8"), "run `make docs`"
    assert not re.search(r"^### \w+\n\n(```[^`]*```\n\n)?[#|]", page, re.M)
    exporting = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for file in ROOT.glob("vwjax/**/*.py")
        if "\n__all__ = [" in file.read_text("utf-8")
    }
    assert exporting == set(script["MODULES"])


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("batched_api", "0.00 untouched, 1.00 edited\nViews: (1024, 5, 64, 64, 3)"),
        ("profile_kernel", "mean reward 1.00"),
    ],
)
def test_a_script_in_examples_runs(name, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    assert said in capsys.readouterr().out
