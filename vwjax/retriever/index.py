"""Exact inner-product search over a library's cards."""

import importlib.util
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from vwjax.data.library import Asset, Library
from vwjax.retriever.dense import DenseEncoder, load_model
from vwjax.retriever.lexical import LexicalEncoder, terms
from vwjax.utils.errors import InputError

LEXICAL = "lexical"
DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_QUERY_LENGTH = 2000
_SCORES_KEPT = 2**24


@dataclass(frozen=True)
class Hit:
    """An asset that a search found, and its score."""

    asset: Asset
    score: float  # a cosine


def resolve_encoder(name: str) -> str:
    if name != "auto":
        return name
    return DEFAULT_ENCODER if importlib.util.find_spec("sentence_transformers") else LEXICAL


def documents_of(library: Library) -> list[str]:
    """Returns the text that is searched for each asset. A name that the caption repeats is left
    out, since each token slows tuning."""
    documents = []
    for asset, card in zip(library.assets, library.cards, strict=True):
        is_repeated = set(terms(asset.name)) <= set(terms(card.caption))
        name = "" if is_repeated else f"{asset.name}. "
        documents.append(card.document or f"{name}{card.caption} ({asset.category})")
    return documents


class Retriever:
    """Searches a library's assets by their descriptions."""

    def __init__(self, library: Library, encoder: str = "auto", *, on_cpu: bool = False) -> None:
        """Indexes a library.

        Args:
            library: The assets to search.
            encoder: `lexical`, or the Hub name or folder of a sentence-transformers model. `auto`
                is a multilingual MiniLM if sentence-transformers is installed, and otherwise
                `lexical`.
            on_cpu: Whether to keep the encoder on the CPU even if PyTorch has a GPU.
        """
        if not library.assets:
            raise InputError("there are no assets to search")
        self.library, self.encoder = library, resolve_encoder(encoder)
        documents = documents_of(library)
        self._scores = (
            LexicalEncoder(documents)
            if self.encoder == LEXICAL
            else DenseEncoder(load_model(self.encoder, on_cpu), documents, library.query_prefix)
        ).scores
        self._size_classes = np.array([card.size_class for card in library.cards])
        # Beside VWE-Bench's long cards, a bare name is nearer to every short query.
        is_written = np.array([bool(card.document) for card in library.cards])
        self._searchable = is_written | ~is_written.any()
        self._kept = LRUCache[str, np.ndarray](max(_SCORES_KEPT // max(len(documents), 1), 1))
        self._lock = threading.Lock()

    def scores(self, queries: Sequence[str]) -> np.ndarray:
        """Returns the similarity of each query to each asset, as [queries, assets]. Queries that
        are not in its cache are encoded in one batch."""
        if any(len(query) > MAX_QUERY_LENGTH for query in queries):
            raise InputError(f"a query may have at most {MAX_QUERY_LENGTH} characters")
        with self._lock:
            found = {query: self._kept[query] for query in queries if query in self._kept}
            if new := [query for query in dict.fromkeys(queries) if query not in found]:
                found.update(zip(new, map(np.copy, self._scores(new)), strict=True))
                self._kept.update(found)
        rows = [found[query] for query in queries]
        return np.array(rows, np.float32).reshape(len(queries), len(self._size_classes))

    def search(self, queries: Sequence[str], top_k: int = 5) -> list[list[Hit]]:
        """Returns up to `top_k` hits for each query, best first. A lexical search finds only assets
        that share a word with the query."""
        return [self.best(row, top_k) for row in self.scores(queries)]

    def best(self, scores: np.ndarray, top_k: int, size_classes: Sequence[str] = ()) -> list[Hit]:
        """Returns the `top_k` best hits from one row of `scores`. If `size_classes` are given, only
        assets of those sizes count."""
        allowed = self._searchable & (scores > (0 if self.encoder == LEXICAL else -np.inf))
        if size_classes:
            allowed &= np.isin(self._size_classes, size_classes)
        found = np.flatnonzero(allowed)
        found = found[np.argsort(-scores[found], kind="stable")[:top_k]]
        return [Hit(self.library.assets[index], float(scores[index])) for index in found]
