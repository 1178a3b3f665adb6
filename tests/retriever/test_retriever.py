import math
import random
import sys

import numpy as np
import pytest

from tests.helpers import json_lines
from vwjax.cli.main import main
from vwjax.data import open_dataset
from vwjax.retriever import Retriever
from vwjax.retriever.index import documents_of, resolve_encoder
from vwjax.retriever.metrics import g2_over_g1, ranking_measures
from vwjax.retriever.pairs import Grader, held_out_queries, training_queries, wording
from vwjax.retriever.settings import TuningConfig
from vwjax.utils.settings import load_preset


def test_search_prints_a_line_a_hit(dataset, capsys):
    asked = ["retriever", "search", "Red Tents", "--data", dataset.name, "--encoder", "lexical"]
    assert main([*asked, "--json", "--top-k", "3"]) == 0
    hits = json_lines(capsys.readouterr().out)
    assert [list(hit) for hit in hits] == [["id", "name", "score"]] * 3
    assert all(hit["name"].endswith("tent") for hit in hits)
    assert hits[0]["score"] >= hits[1]["score"] >= hits[2]["score"]


def test_the_lexical_index_reads_chinese_and_filters_by_size(vwe):
    retriever = Retriever(open_dataset(vwe).library, "lexical")
    barrels, nothing = retriever.search(["手绘风格的木桶", "zebra"], 2)
    assert ([hit.asset.name for hit in barrels], nothing) == (["木桶02", "木桶01"], [])
    (scores,) = retriever.scores(["卡通"])
    assert [hit.asset.name for hit in retriever.best(scores, 5, ["medium"])] == ["帐篷01"]


def test_without_its_extra_the_default_is_lexical_and_training_names_the_command(
    monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert resolve_encoder("auto") == "lexical"
    assert main(["retriever", "train"]) == 2
    assert 'pip install ".[retriever]"' in capsys.readouterr().err


def test_grades_follow_entity_and_attributes(dataset):
    cards = dataset.library.cards
    grader, names = Grader(cards), training_queries(cards, 0)
    assert {sum(query.keeps_head_noun for query in own) for own in names} == {10}
    assert all(cards[q.anchor].entity in q.text for own in names for q in own[:10])
    for query in random.Random(0).sample([q for own in names for q in own if q.attributes], 20):
        expected = [
            2 * (card.entity != cards[query.anchor].entity)
            + any(value not in card.attributes.get(key, ()) for key, value in query.attributes)
            for card in cards
        ]
        assert grader.grades(query).tolist() == expected
        negatives = grader.hard_negatives(query, random.Random(0))
        assert [expected[each] for each in negatives] == sorted({1, 2} & {*expected})


def test_training_never_sees_the_held_out_wording(dataset):
    cards, held_out = dataset.library.cards, wording()["held_out"]
    texts = [query.text for own in training_queries(cards, 0) for query in own]
    seen = " ".join([*texts, *documents_of(dataset.library)]).replace(",", " ").replace(".", " ")
    unseen = [word for words in held_out["words"].values() for word in words]
    unseen += [name for card in cards for name in card.synonyms]
    assert {word for word in unseen if f" {word} " in seen} == set()
    assert not {*held_out["templates"]["latin"]} & {*wording()["training"]["templates"]["latin"]}
    assert {query.keeps_head_noun for query in held_out_queries(cards)} == {True, False}


def test_measures_on_a_ranking_worked_by_hand():
    scores = np.array([[4.0, 3, 2, 1], [4, 3, 2, 1]])
    grades = np.array([[2, 0, 1, 0], [0, 1, 2, 3]])
    second, fourth = 1 / math.log2(3), 1 / math.log2(5)
    ndcg = ((second + fourth) / (1 + second) + 1) / 2
    expected = {
        "hit_at_1": 0.5,
        "hit_at_10": 1,
        "precision_at_10": 0.15,
        "mrr": 0.75,
        "ndcg_at_10": ndcg,
    }
    assert ranking_measures(scores, grades == 0) == pytest.approx(expected)
    assert (g2_over_g1(scores, grades), g2_over_g1(scores, 0 * grades)) == (0.5, None)


def test_the_papers_preset():
    config = load_preset(TuningConfig(), "paper-4b", "retriever")
    assert (config.encoder, config.learning_rate) == ("Qwen/Qwen3-Embedding-4B", 6e-6)
    assert (config.temperature, config.margin, config.eco_weight) == (0.05, 0.5, 10)
