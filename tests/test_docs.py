import re
import runpy

import pytest

from tests.helpers import ROOT

PAGES = [
    *ROOT.glob("README.md"),
    *ROOT.glob("experiments/README.md"),
    *sorted(ROOT.glob("docs/*.md")),
]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall("```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path, monkeypatch):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[name], {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("batched_api", "0.00 untouched, 1.00 edited\nViews: (1024, 5, 64, 64, 3)"),
        ("custom_reward", "verifier 1.00, paid 0.99\nSwapper: done; verifier 0.00"),
        ("profile_kernel", "mean reward 1.00"),
    ],
)
def test_a_script_in_examples_runs(name, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    assert said in capsys.readouterr().out
