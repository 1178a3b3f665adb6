from dataclasses import replace

import pytest

from tests.browser import MARKUP, probe
from vwjax.agent import OraclePolicy, Reply, run_episodes
from vwjax.data import generate_case
from vwjax.reports.training_run import write_report
from vwjax.rl import load_config
from vwjax.rl.training import FinishedRun

pytestmark = pytest.mark.integration


def test_every_picture_loads_and_a_model_s_text_stays_text(tmp_path):
    config = load_config("smoke")
    (solved,) = run_episodes([generate_case(0)], OraclePolicy(), config.episode)
    unruly = replace(solved, replies=[solved.replies[0], Reply(MARKUP)])
    scores = dict.fromkeys(("base", "sft", "grpo"), 1)
    summary = {"pass_at_1": scores, "steps": scores, "by_kind": {name: {} for name in scores}}
    summary |= {"parameters": 1, "wall_s": 1, "rules": "strict", "eval_cases": 1}
    summary["skipped"], summary["interval"] = dict.fromkeys(scores, 0), dict.fromkeys(scores)
    summary["unscored"], summary["unscored_as_0"] = dict.fromkeys(scores, 0), scores
    groups = {kind: {"pass_at_1": 1, "scored": 1} for kind in ("name", "nearest")}
    summary |= {key: dict.fromkeys(scores, groups) for key in ("by_referent", "by_steps")}
    summary |= {"grpo_gain": None, "teacher": None}
    page = tmp_path / "report.html"
    write_report(FinishedRun(summary, [], [unruly], [solved]), config, page)
    script = "return {views: all('.views figure').length, replies: texts('.reply')}"
    assert probe(page, script) == {
        "title": "vwjax training run",
        "broken": 0,
        "views": 20,
        "replies": [solved.replies[0].text, MARKUP, solved.replies[0].text, "Done."],
        "overflows": False,
    }
