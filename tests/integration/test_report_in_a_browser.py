import html
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from vwjax.agent import OraclePolicy, Reply, run_episodes
from vwjax.analysis.report import write_report
from vwjax.data import generate_case
from vwjax.rl import load_config
from vwjax.rl.training import Outcome

pytestmark = pytest.mark.integration

MARKUP = "</pre><script>document.title = 'ran'</script><b>bold</b>"
PROBE = """<script>onload = () => { document.body.dataset.seen = JSON.stringify({
  title: document.title,
  broken: [...document.images].filter(image => !image.naturalWidth).length,
  views: document.querySelectorAll('.views figure').length,
  replies: [...document.querySelectorAll('.reply')].map(reply => reply.textContent),
  overflows: document.documentElement.scrollWidth > innerWidth,
}) }</script>"""


def test_every_picture_loads_and_a_model_s_text_stays_text(tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    config = load_config("smoke")
    (solved,) = run_episodes([generate_case(0)], OraclePolicy(), config.episode)
    unruly = replace(solved, replies=[solved.replies[0], Reply(MARKUP)])
    scores = dict.fromkeys(("base", "sft", "grpo"), 1)
    summary = {"pass_at_1": scores, "steps": scores, "by_kind": {name: {} for name in scores}}
    summary |= {"parameters": 1, "wall_s": 1, "rules": "strict", "eval_cases": 1}
    summary["skipped"] = dict.fromkeys(scores, 0)
    page = tmp_path / "report.html"
    write_report(Outcome(summary, [], [unruly], [solved]), config, page)
    page.write_text(page.read_text("utf-8") + PROBE, "utf-8")

    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert json.loads(html.unescape(re.search('data-seen="([^"]*)"', dom)[1])) == {
        "title": "vwjax training run",
        "broken": 0,
        "views": 20,
        "replies": [solved.replies[0].text, MARKUP, solved.replies[0].text, "Done."],
        "overflows": False,
    }
