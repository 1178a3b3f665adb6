import json

import pytest

from tests.helpers import FIXTURES
from tests.wire import chat_model
from vwjax.cli.main import main
from vwjax.data import open_dataset, read_library
from vwjax.data.dataset_stats import dataset_stats

pytestmark = pytest.mark.usefixtures("keys")


def synthesize(source, model, out, *flags):
    return main(["data", "synthesize", str(source), "--model", model, "--out", str(out), *flags])


def test_captions_are_marked_and_a_rerun_pays_only_for_what_failed(tmp_path):
    caption = {
        "entity": "Totem",
        "colour": "red",
        "material": "",
        "style": "old",
        "caption": "It is.",
    }
    replies = iter(["blocked", caption, caption])
    with chat_model("gemini", lambda _: next(replies)) as (model, seen):
        assert synthesize(FIXTURES / "library-v1", model, tmp_path / "some") == 1
        assert synthesize(FIXTURES / "library-v1", model, tmp_path / "all") == 0
    assert [each.images for each in seen] == [5] * 3
    assert {card.written_by for card in read_library(tmp_path / "some").cards} == {None, "gemini:m"}
    cards = read_library(tmp_path / "all").cards
    assert {(card.entity, card.colour, card.written_by) for card in cards} == {
        ("totem", "red", "gemini:m")
    }


def test_queries_are_marked_and_a_changed_meaning_is_rejected(tmp_path):
    def reply(sent):
        if "rubric" in sent.schema["properties"]:
            return {"request": "Make it cosier.", "rubric": ["It is cosier."]}
        request = json.loads(sent.text)["request"]
        return {"request": f"Kindly: {request.replace('ball', 'cube')}"}

    source = open_dataset(FIXTURES / "dataset-v1")
    with chat_model("openai", reply) as (model, _):
        assert (
            synthesize(source.folder, model, tmp_path / "new", "--rephrase", "99", "--write", "3")
            == 0
        )
    made = open_dataset(tmp_path / "new")
    rejected = 0
    for split in source.splits:
        for old in source.cases(split):
            new = made.case(split, old.id)
            rejected += (is_changed := "ball" in old.request)
            assert new.request == ("" if is_changed else "Kindly: ") + old.request
            assert (new.query.get("written_by"), new.solution) == (
                None if is_changed else "openai:m",
                old.solution,
            )
    stats, before = dataset_stats(made), sum(dataset_stats(source)["splits"].values())
    assert rejected and stats["model_written"] == before - rejected + 3
    assert main(["data", "check", str(tmp_path / "new")]) == 0
