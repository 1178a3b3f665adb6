"""A command replaces only its own output, or a file that its user names in full."""

import pytest

from tests.helpers import FIXTURES, ROOT
from vwjax.cli.main import main
from vwjax.data import opening
from vwjax.utils.files import new_folder

DATASET = str(FIXTURES / "dataset-v1")
SHOW = ["data", "show", DATASET, "--worlds", "1", "--split", "sft"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["sweep", str(ROOT / "experiments/cheats.toml"), "--out", "."], "results.csv"),
        ([*SHOW, "--out", "."], "index.html"),
        (["render", str(FIXTURES / "case"), "--out", "."], "top.png"),
        (["profile", "step", "--out", "."], "profile.json"),
        (["report", "evaluation"], "report.html"),
        (["review", "evaluation"], "review.html"),
    ],
)
def test_a_file_of_the_user_s_is_left_alone(tmp_path, monkeypatch, capsys, command, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text("mine")
    assert main(command) == 2
    assert f"{name}: is not this command's own output" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.integration
def test_a_gallery_of_one_kind_goes_beside_the_full_one(tmp_path):
    for _ in range(2):
        assert main([*SHOW, "--kinds", "1", "--out", str(tmp_path)]) == 0
    whole = {path: path.read_bytes() for path in tmp_path.iterdir()}
    kind = opening.open_library(DATASET).cards[0].entity
    assert main([*SHOW, "--kind", kind, "--out", str(tmp_path)]) == 0
    assert {path: path.read_bytes() for path in whole} == whole
    assert len(list(tmp_path.glob("*/index.html"))) == 1


def test_what_a_killed_build_left_is_cleared(tmp_path):
    (tmp_path / ".data.partial/new").mkdir(parents=True)
    (tmp_path / ".data.partial/new/half").touch()
    with new_folder(tmp_path / "data") as folder:
        (folder / "whole").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["data", "whole"]


def test_a_benchmark_that_is_built_is_opened_without_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "build_dataset", lambda folder, **_: folder.mkdir())
    built = opening._built_in()
    for lock in built.parent.glob("*.lock"):
        lock.unlink()
    monkeypatch.setattr("filelock.FileLock", pytest.fail)  # root may write to any folder
    assert opening._built_in() == built
