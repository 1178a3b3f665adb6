import json
import shutil

import pytest
from PIL import Image

from tests.browser import MARKUP, probe
from tests.evaluation.evaluating import evaluate
from tests.helpers import FIXTURES
from tests.wire import chat_model
from vwjax.cli.main import main

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("keys")]

SOUND = {"broken": 0, "overflows": False}


@pytest.fixture
def folders(tmp_path):
    data = shutil.copytree(FIXTURES / "dataset-v1", tmp_path / "data")
    lines = list(map(json.loads, (data / "queries.jsonl").read_text("utf-8").splitlines()))
    for line in lines:
        line["query"]["description"] = MARKUP
    (data / "queries.jsonl").write_text("\n".join(map(json.dumps, lines)))
    vandalism = [{"name": "asset_delete", "arguments": {"id": number}} for number in range(1, 9)]
    chosen = {"data": data, "types": "verified", "limit": 2}
    with chat_model("openai", lambda sent: vandalism if sent.turn == 1 else MARKUP) as (model, _):
        evaluate(model, tmp_path / "vandal", name="vandal", **chosen)
    evaluate("oracle", tmp_path / "oracle", **chosen)
    return [str(tmp_path / "vandal"), str(tmp_path / "oracle")]


def test_the_report_ranks_filters_marks_faults_and_keeps_text_as_text(folders, tmp_path):
    assert main(["report", *folders, "--out", str(tmp_path / "report.html")]) == 0
    script = """
      const shown = () => all(".episode").filter(each => !each.hidden).length, counts = [shown()];
      for (const [name, value] of [["failure", "over_editing"], ["outcome", "passed"]]) {
        filters.elements[name].value = value;
        filters.dispatchEvent(new Event("change"));
        counts.push(shown());
      }
      return {counts, ranked: texts("#leaderboard tr + tr th"), gap: texts("#pairs td")[1],
              requests: texts(".request"), reply: texts(".reply").at(-1)};"""
    assert probe(tmp_path / "report.html", script) == SOUND | {
        "title": "vwjax evaluations",
        "counts": [4, 2, 0],
        "ranked": ["oracle", "vandal"],
        "gap": "+100.0",
        "requests": [MARKUP] * 4,
        "reply": MARKUP,
    }
    marked = Image.open(next(tmp_path.glob("vandal/episodes/*/strips/0-marked.jpg")))
    assert any(r > 200 > 80 > g and b > 150 for _, (r, g, b) in marked.getcolors(2**24))
    assert not list(tmp_path.glob("oracle/episodes/*/strips/*marked*"))


def test_the_review_is_blind_and_its_saved_ratings_are_read(folders, tmp_path, capsys):
    page = tmp_path / "review.html"
    assert main(["review", *folders, "--out", str(page)]) == 0
    assert not any(
        word in page.read_text("utf-8") for word in ("vandal", "oracle", "sft-", "openai")
    )
    script = """
      for (const form of all("form").slice(0, 3))
        for (const choice of form.querySelectorAll("label:first-of-type input")) choice.click();
      const download = new XMLHttpRequest();
      HTMLAnchorElement.prototype.click = function () { download.open("GET", this.href, false); };
      save.click();
      download.send();
      return {saved: download.responseText, count: count.textContent,
              requests: texts(".request")};"""
    seen = probe(page, script)
    (tmp_path / "ratings.json").write_text(seen.pop("saved"))
    assert seen == SOUND | {
        "title": "vwjax review",
        "count": "3 of 4 rated",
        "requests": [MARKUP] * 4,
    }
    capsys.readouterr()
    assert main(["agreement", *folders, "--ratings", str(tmp_path / "ratings.json"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["ratings"], found["hallucination_rate"]) == (3, 1)
