from dataclasses import replace

import numpy as np
import pytest

from tests.browser import MARKUP, chromium, probe
from vwjax.agent import OraclePolicy, Reply, run_episodes
from vwjax.data import generate_case
from vwjax.reports.training_run import write_report
from vwjax.rl import load_config
from vwjax.rl.groups import Group
from vwjax.rl.run.kept_episodes import keep_groups, keep_test_episodes
from vwjax.utils.files import write_json

pytestmark = pytest.mark.integration


@pytest.fixture
def page(tmp_path):
    config = load_config("smoke")
    (solved,) = run_episodes([generate_case(0)], OraclePolicy(), config.episode)
    unruly = replace(solved, replies=[solved.replies[0], Reply(MARKUP)])
    scores = dict.fromkeys(("base", "sft", "grpo"), 1)
    summary = {"pass_at_1": scores, "steps": scores, "by_kind": {name: {} for name in scores}}
    summary |= {"parameters": 1, "wall_s": 1, "rules": "strict", "eval_cases": 1}
    groups = {kind * 9: {"pass_at_1": 1, "scored": 1} for kind in ("name", "nearest")}
    summary |= {key: dict.fromkeys(scores, groups) for key in ("by_referent", "by_steps")}
    write_json(tmp_path / "summary.json", summary)
    write_json(tmp_path / "config.json", config.model_dump(mode="json"))
    lines = '{"stage": "grpo", "step": 1, "reward": 1}\n{"stage": "eval", "of": "grpo"}\n'
    (tmp_path / "metrics.jsonl").write_text(lines)
    keep_test_episodes(tmp_path, "sft", [unruly])
    keep_test_episodes(tmp_path, "grpo", [solved])
    group = Group(
        [unruly, solved],
        np.ones(2),
        np.array([0.5, 1]),
        [{MARKUP: 0.5}, {}],
        factors=[{"late_discount": 0.5}, {}],
    )
    keep_groups(tmp_path, 1, [group], np.array([-1.0, 1.0]), 1)
    write_report(tmp_path, tmp_path / "report.html")
    return tmp_path / "report.html"


def test_every_picture_loads_and_a_model_s_text_stays_text(page):
    script = """return {strips: all(".strip").length,
        closeUps: all(".close-ups img[tabindex]").length,
        replies: texts(".reply").filter((_, n) => n % 2), paid: texts(".rollout .note")}"""
    assert probe(page, script) == {
        "title": "vwjax training run",
        "broken": 0,
        "strips": 4,
        "closeUps": 8,
        "replies": [MARKUP, "Done."] * 2,
        "paid": [
            f"Verifier's reward 1 · {MARKUP} 0.5 · grpo.late_discount multiplies it by 0.5",
            "Verifier's reward 1",
        ],
        "overflows": False,
    }


def test_it_fits_a_phone_and_a_picture_enlarges_to_itself(page):
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 360, "height": 700})
        tab.goto(page.as_uri())
        lazy = tab.locator("img[loading]")  # each has no size until it is loaded
        lazy.evaluate_all("all => Promise.all(all.map(i => (i.loading = 'eager', i.decode())))")
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        for selector in (".close-ups img[tabindex]", ".strip"):
            picture, large = (
                tab.locator(f"{selector} >> visible=true").last,
                tab.locator("#enlarged img").first,
            )
            box = picture.bounding_box()
            picture.click(position={"x": box["width"] * 0.9, "y": 5})
            assert large.get_attribute("src") == picture.get_attribute("src")
            assert large.bounding_box()["height"] > 1.5 * box["height"]
            assert ("100%" in large.get_attribute("style")) == (selector == ".strip")
            large.click()
            assert not large.is_visible()
