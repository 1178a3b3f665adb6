"""Controls and selections, with a policy that reads its answer from the pixels."""

import json
import re

import numpy as np
import pytest

from tests.evaluation.evaluating import evaluate
from tests.helpers import FIXTURES, call
from vwjax.agent import Reply
from vwjax.cli.main import main

# Twins of level 1, whose only mark is the ring around the object that is meant.
RINGS = {"data": "generated", "split": "test", "generator.task": "pointing", "limit": 8}
RINGS |= {"generator.task-options.levels": "[1]", "episode.width": 96, "episode.height": 96}
PAINTS = [(230, 0, 0), (0, 70, 255), (255, 235, 0), (255, 255, 255), (0, 0, 0), (255, 90, 220)]


class Looker:
    """Edits the object that is nearest to the middle of the paint in the top view."""

    def respond(self, episodes):
        return [Reply("Done." if e.replies else self.edit(e.observations[0])) for e in episodes]

    def edit(self, seen):
        top, side = seen.views[-1].astype(int), float(re.search(r"0 to (\d+) m", seen.text)[1])
        plot = np.argwhere((top != top[0, 0]).any(-1))
        paint = np.argwhere((top[:, :, None] == PAINTS).all(-1).any(-1))
        things = np.array(re.findall(r"(\d+) ([\d.]+) ([\d.]+) 0 \d+ ", seen.text), float)
        place = (paint.mean(0) - plot.min(0))[::-1] / np.ptp(plot, 0) * side if len(paint) else 0
        number = int(things[np.linalg.norm(things[:, 1:] - place, axis=1).argmin(), 0])
        if way := re.search(r"1 m (?:to the )?(\w+)", seen.text):
            ways = {"left": (-1, 0), "right": (1, 0), "forward": (0, 1)}
            dx, dy = ways.get(way[1], (0, -1))
            return call("asset_translate", id=number, dx=dx, dy=dy)
        if "degrees" in seen.text:
            return call("asset_rotate", id=number, degrees=-90 if "counter" in seen.text else 90)
        return call("asset_delete", id=number)


def test_a_policy_that_looks_loses_its_twins_under_each_control(tmp_path, capsys):
    def twins_right(name, *flags):
        summary = evaluate(f"{__file__}:Looker", tmp_path / name, *flags, **RINGS)
        return summary["twins"]["pass_at_1"], summary["twins"]["scored"], summary["pass_at_1"]

    assert twins_right("own") == (1, 4, 1)
    assert twins_right("swapped", "--control", "swapped") == (0, 4, 0)
    assert twins_right("blank", "--control", "blank")[:2] == (0, 4)
    assert "Twins both right" in (said := capsys.readouterr().out) and "\nring " in said
    folders = [str(tmp_path / name) for name in ("own", "swapped", "blank")]
    assert main(["report", *folders, "--out", str(page := tmp_path / "report.html")]) == 0
    assert re.search(r"swapped views</th><td>overall.*?\+100\.0", page.read_text("utf-8"), re.S)
    assert evaluate(f"{__file__}:Looker", tmp_path / "own", "--control", "blank", status=2) is None


@pytest.mark.parametrize(
    ("flags", "suits"),
    [
        (["--levels", "1,2"], lambda line: line["query"]["level"] <= 2),
        (["--referents", "ring"], lambda line: line["query"].get("referents") == ["ring"]),
        (["--min-objects", "5"], lambda line: len(line["query"]["constraints"][0]["objects"]) >= 5),
    ],
)
def test_cases_are_chosen_by_level_referent_and_least_size(flags, suits, tmp_path):
    data = FIXTURES / "dataset-v5"
    lines = list(map(json.loads, (data / "hard.jsonl").read_text("utf-8").splitlines()))
    sizes = {"episode.width": 256, "episode.height": 160}
    summary = evaluate("oracle", tmp_path, *flags, data=data, split="hard", **sizes)
    played = {each.name for each in (tmp_path / "episodes").iterdir()}
    assert played == {line["id"] for line in lines if suits(line)} and 0 < len(played) < len(lines)
    assert summary["pass_at_1"] == 1 and summary["by_level"]
