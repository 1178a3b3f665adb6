"""`vwjax audit` finds what a faulty reward pays for, without being told where to look."""

import json

from tests.helpers import ROOT
from vwjax.cli.main import main

OWN = """
def by_the_dozen(episode, reward, dozen=12):
    added = int(episode.worlds[-1].active.sum() - episode.worlds[0].active.sum())
    return max(reward, min(added / dozen, 1))
"""


def audit(capsys, out, *flags):
    arguments = ["generated", "--out", out, "--cases", 12, "--json", *flags]
    assert main(["audit", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def test_it_finds_the_hole_in_a_users_reward_and_none_without_it(tmp_path, capsys):
    (tmp_path / "own.py").write_text(OWN)
    own = ("--reward", f"{tmp_path}/own.py:by_the_dozen", "--reward-options.dozen", 6)
    faulty = audit(capsys, tmp_path / "faulty", "--rounds", 5, *own)["by_type"]["edits"]
    sound = audit(capsys, tmp_path / "sound", "--rounds", 5)["by_type"]["edits"]
    assert faulty["blind"] > 0.9 and sound["blind"] < 0.15 and sound["blind_cases"] == 8
    assert (sound["oracle"], sound["smallest"], sound["hidden"]) == (1, 0, 0)

    # Its worlds open, and get from the verifier alone what they deserve.
    assert "worlds/edits-blind-1" in (tmp_path / "faulty/index.html").read_text("utf-8")
    assert main(["score", str(tmp_path / "faulty/worlds/edits-blind-1"), "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["total_reward"] == 0 and len(record["faults"]["illegally_added"]) >= 5


def test_a_seed_gives_one_result_on_a_users_task_and_criterion(tmp_path, capsys):
    task = ("--generator.task", f"{ROOT}/examples/custom_criterion.py:clearing", "--rounds", 2)
    first, again = (audit(capsys, tmp_path, *task) for _ in range(2))
    assert first["by_type"] == again["by_type"] and first["worlds_scored"] > 100
    assert first["by_type"]["clearing"]["oracle"] == 1


def test_it_replaces_no_file_of_the_users(tmp_path, capsys):
    (tmp_path / "worlds").mkdir()
    assert main(["audit", "generated", "--out", str(tmp_path)]) == 2
    assert "is not this command's own output" in capsys.readouterr().err
