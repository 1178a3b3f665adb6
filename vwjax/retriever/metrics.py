"""Ranking measures. Axes: Q queries, A assets."""

import numpy as np

from vwjax.retriever.index import Retriever
from vwjax.retriever.pairs import Grader, held_out_queries
from vwjax.utils.files import JsonObject

_DEPTH = 10


def evaluate(retriever: Retriever) -> JsonObject:
    """Scores a retriever on the held-out queries of its library."""
    cards = retriever.library.cards
    queries, grader = held_out_queries(cards), Grader(cards)
    scores = retriever.scores([query.text for query in queries])
    grades = np.stack([grader.grades(query) for query in queries])
    anchors = np.array([[query.anchor] for query in queries]) == np.arange(len(cards))
    keeps = np.array([query.keeps_head_noun for query in queries])
    return {
        "queries": len(queries),
        "multi_positive": ranking_measures(scores, grades == 0),
        "anchor_only": ranking_measures(scores, anchors),
        "g2_over_g1": g2_over_g1(scores, grades),
        "by_noun": {
            name: {
                "queries": int(chosen.sum()),
                "hit_at_1": ranking_measures(scores[chosen], grades[chosen] == 0)["hit_at_1"],
                "g2_over_g1": g2_over_g1(scores[chosen], grades[chosen]),
            }
            for name, chosen in (("head_noun", keeps), ("synonym", ~keeps))
            if chosen.any()
        },
    }


def ranking_measures(scores: np.ndarray, right: np.ndarray) -> dict[str, float]:
    """Scores rankings against a mask `right` [Q, A] that has an asset for every query. Ties go to
    the earlier asset, as in a search."""
    ranked = np.take_along_axis(right, np.argsort(-scores, axis=-1, kind="stable"), -1)
    top = ranked[:, :_DEPTH]
    gains = 1 / np.log2(np.arange(top.shape[1]) + 2)
    ideal = gains.cumsum()[np.minimum(right.sum(-1), _DEPTH) - 1]
    measures: JsonObject = {
        "hit_at_1": top[:, 0],
        "hit_at_10": top.any(-1),
        "precision_at_10": top.sum(-1) / _DEPTH,
        "mrr": 1 / (ranked.argmax(-1) + 1),
        "ndcg_at_10": top @ gains / ideal,
    }
    return {name: float(np.mean(values)) for name, values in measures.items()}


def g2_over_g1(scores: np.ndarray, grades: np.ndarray) -> float | None:
    """Returns the share of queries whose best G2 is ranked above their best G1, among those that
    have both."""
    ranks = np.argsort(np.argsort(-scores, axis=-1, kind="stable"), axis=-1)
    g1, g2 = (np.where(grades == grade, ranks, np.inf).min(-1) for grade in (1, 2))
    both = np.isfinite(g1) & np.isfinite(g2)
    return float((g2 < g1)[both].mean()) if both.any() else None
