"""TF-IDF vectors. They need no model, and are the baseline for those that do."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

_HAN = "\u3400-\u9fff"


def terms(text: str) -> list[str]:
    """Splits text into words without plural endings. Chinese has no spaces, so it gives characters
    and pairs of them."""
    found = []
    for han, word in re.findall(
        rf"([{_HAN}]+)|([^\W_{_HAN}]+)", unicodedata.normalize("NFKC", text)
    ):
        found += [*han, *(han[at : at + 2] for at in range(len(han) - 1))]
        found += [re.sub("(?<=..[^s])e?s$|(?<=...)e$", "", word.lower())] if word else []
    return found


class LexicalEncoder:
    def __init__(self, documents: Sequence[str]) -> None:
        holding = Counter(term for document in documents for term in dict.fromkeys(terms(document)))
        self._columns = {term: column for column, term in enumerate(holding)}
        self._rarity = 1 + np.log((1 + len(documents)) / (1 + np.array([*holding.values()])))
        self._documents = self._vectors(documents)

    def scores(self, queries: Sequence[str]) -> np.ndarray:
        return (self._vectors(queries) @ self._documents.T).toarray().astype(np.float32)

    def _vectors(self, texts: Sequence[str]) -> sparse.csr_array:
        rows, columns, weights = list[int](), list[int](), list[float]()
        for row, text in enumerate(texts):
            counts = Counter(self._columns[term] for term in terms(text) if term in self._columns)
            weight = (1 + np.log([*counts.values()])) * self._rarity[list(counts)]
            rows += [row] * len(counts)
            columns += counts
            weights += list(weight / np.linalg.norm(weight))
        return sparse.csr_array((weights, (rows, columns)), (len(texts), len(self._columns)))
