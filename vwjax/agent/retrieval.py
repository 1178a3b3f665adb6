"""Runs a turn's searches, those of every episode at once."""

import functools
from collections.abc import Sequence

import numpy as np

from vwjax.agent.episode import Episode, Retrieval
from vwjax.agent.observations import number_text
from vwjax.agent.tools import Search
from vwjax.data.library import Library
from vwjax.retriever.index import Retriever

_CAPTION_LENGTH = 120


@functools.lru_cache(maxsize=2)
def retriever_for(library: Library, encoder: str, on_cpu: bool) -> Retriever:
    return Retriever(library, encoder, on_cpu=on_cpu)


def retrieve(asked: Sequence[tuple[Episode, Search]]) -> list[Retrieval]:
    """Runs the searches, and adds each to its episode's record."""
    library, settings = asked[0][0].case.library, asked[0][0].settings
    encoder = (settings.retriever, settings.retriever_on_cpu)
    retriever = retriever_for(library, *encoder) if library.assets else None
    rows = retriever.scores([call.text for _, call in asked]) if retriever else asked
    made = []
    for (episode, call), scores in zip(asked, rows, strict=True):
        hits = []
        if retriever:
            offered = _offered(episode, np.asarray(scores))
            hits = retriever.best(offered, call.top_k or settings.hits, call.size_classes)
        made.append(Retrieval(len(episode.replies), call.text, tuple(hits)))
        episode.retrievals.append(made[-1])
    return made


def _offered(episode: Episode, scores: np.ndarray) -> np.ndarray:
    """Masks the scores of assets that the case does not offer, so that a search finds only what
    `asset_add` would take."""
    catalog = episode.case.catalog
    if episode.settings.tool_dialect.searches_whole_library or catalog.open_library:
        return np.where(np.isin(np.arange(len(scores)), [*catalog.withheld]), -np.inf, scores)
    listed = [catalog.asset_number(offer.asset_id) for offer in catalog.whitelist.values()]
    return np.where(np.isin(np.arange(len(scores)), listed), scores, -np.inf)


def hits_text(retrieval: Retrieval, episode: Episode) -> str:
    library, columns = episode.case.library, episode.settings.hit_columns
    lines = [f"found {len(retrieval.hits)} ({' '.join(['name', 'id', *columns])}):"]
    for hit in retrieval.hits:
        caption = library.cards[library.index_of_id[hit.asset.id]].caption
        values = {
            "size": "x".join(map(number_text, hit.asset.size)),
            "score": number_text(hit.score),
            "caption": " ".join(caption[:_CAPTION_LENGTH].split()),
        }
        lines.append(
            " ".join(["-", hit.asset.name, hit.asset.id, *map(values.__getitem__, columns)])
        )
    return "\n".join(lines)
