import json
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser import MARKUP, chromium, probe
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
    marked = Image.open(next(tmp_path.glob("vandal/episodes/*/strips/0-faults.png")))
    assert {colour for _, colour in marked.getcolors()} == {(0, 0, 0, 0), (255, 0, 200, 255)}
    assert not list(tmp_path.glob("oracle/episodes/*/strips/*faults*"))


def test_a_large_page_keeps_its_pictures_beside_it_and_outlines_switch_off(
    folders, tmp_path, monkeypatch
):
    monkeypatch.setattr("vwjax.reports.html._LARGEST_PAGE", 100_000)
    (out := tmp_path / "a folder #1").mkdir()
    assert main(["review", *folders, "--out", str(out)]) == 0
    assert (out / "review.html").stat().st_size < 100_000
    script = """
      const shown = () => all(".outlines").filter(each => each.offsetParent).length;
      const before = shown();
      document.getElementById("outlines").click();
      return {some: before > 0, after: shown()};"""
    assert probe(out / "review.html", script) == SOUND | {
        "title": "vwjax review",
        "some": True,
        "after": 0,
    }
    monkeypatch.undo()
    assert main(["review", *folders, "--out", str(out)]) == 0
    assert not (out / "review_files").exists()


def test_filters_survive_back_and_pages_fit_a_phone(folders, tmp_path):
    pages = {name: tmp_path / f"{name}.html" for name in ("report", "review")}
    for name, path in pages.items():
        assert main([name, *folders, "--out", str(path)]) == 0
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 360, "height": 700})
        tab.goto(pages["report"].as_uri())
        tab.select_option("[name=outcome]", "failed")
        tab.locator(".episode >> visible=true").first.click()
        widths = [tab.evaluate("document.documentElement.scrollWidth")]
        tab.goto(pages["review"].as_uri())
        assert [*widths, tab.evaluate("document.documentElement.scrollWidth")] == [360, 360]
        tab.go_back()
        expect(tab.locator("#filters output")).to_have_text("2 of 4")
        expect(tab.locator("[name=outcome]")).to_have_value("failed")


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


def test_ratings_are_kept_by_episode_and_rater_and_a_saved_file_loads(folders, tmp_path, capsys):
    small, large, saved = (tmp_path / name for name in ("small.html", "large.html", "ratings.json"))
    assert main(["review", folders[0], "--out", str(small)]) == 0
    assert main(["review", *folders, "--out", str(large)]) == 0

    def opened(profile, path):
        page = profile.new_page()
        page.goto(path.as_uri())
        return page

    def rate(page, episode, questions):
        for each in page.locator("form").nth(episode).locator("fieldset").all()[:questions]:
            each.locator("input").first.check()

    with chromium() as browser:
        profile = browser.new_context()
        first, second = opened(profile, small), opened(profile, small)
        rate(first, 0, 5)
        rate(second, 1, 2)
        again = opened(profile, large)
        expect(again.locator("#count")).to_have_text("1 of 4 rated, and 1 in part")
        with again.expect_download() as download:
            again.click("#save")
        download.value.save_as(saved)
        again.fill("#rater", MARKUP)
        with again.expect_download() as download:
            again.click("#save")
        download.value.save_as(named := tmp_path / "named.json")
        assert json.loads(named.read_text()) == json.loads(saved.read_text()) | {"rater": MARKUP}
        expect(first.locator("#rater")).to_have_value(MARKUP)
        again.fill("#rater", "another")  # and it is no correction, since the dialog is dismissed
        again.click("#save")
        expect(again.locator("#count")).to_have_text("0 of 4 rated")
        expect(again.locator("#message")).to_contain_text("no answers to save")
        expect(first.locator("#count")).to_have_text("1 of 2 rated, and 1 in part")

        elsewhere = opened(browser.new_context(), large)
        elsewhere.set_input_files("#load", small)
        expect(elsewhere.locator("#message")).to_contain_text("small.html was not loaded")
        elsewhere.set_input_files("#load", saved)
        expect(elsewhere.locator("#count")).to_have_text("1 of 4 rated, and 1 in part")
    capsys.readouterr()
    assert main(["agreement", *folders, "--ratings", str(saved), str(named), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["ratings"], found["unfinished"]) == (1, 1)
