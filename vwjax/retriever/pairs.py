"""Queries made from cards, and the grade of every asset for each.

G0 has the entity and the attributes that a query asks for, G1 the entity only, G2 the attributes
only, and G3 neither. Axes: Q queries, A assets.
"""

import functools
import itertools
import random
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np

from vwjax.data.cards import Card
from vwjax.utils.files import JsonObject

NAMES_A_CARD, _NAMES_AN_ALIAS = 10, 4
_MOST_ATTRIBUTES = 3
_ADJECTIVE_ORDER = ("size", "style", "colour", "material")

Attribute = tuple[str, str]  # such as colour and red


@dataclass(frozen=True)
class Query:
    text: str
    anchor: int  # the card that it was made from
    attributes: tuple[Attribute, ...]
    keeps_head_noun: bool = True


class Grader:
    def __init__(self, cards: Sequence[Card]) -> None:
        self._entities = np.unique([card.entity for card in cards], return_inverse=True)[1]
        self._holders: dict[Attribute, np.ndarray] = {}
        for index, card in enumerate(cards):
            for attribute in _attributes_of(card):
                self._holders.setdefault(attribute, np.zeros(len(cards), bool))[index] = True

    def grades(self, query: Query) -> np.ndarray:
        """Returns each asset's grade for a query, as int8 [A]. A query that asks for no attribute
        has only G0 and G3."""
        entity = self._entities == self._entities[query.anchor]
        looks = self._misses(query) == 0 if query.attributes else entity
        return (2 * ~entity + ~looks).astype(np.int8)

    def hard_negatives(self, query: Query, draw: random.Random) -> list[int]:
        """Returns a G1 with the fewest attributes flipped and a G2, where such assets exist."""
        grades, misses, chosen = self.grades(query), self._misses(query), []
        for grade in (1, 2):
            if len(found := np.flatnonzero(grades == grade)):
                chosen.append(draw.choice(found[misses[found] == misses[found].min()].tolist()))
        return chosen

    def _misses(self, query: Query) -> np.ndarray:
        return sum((~self._holders[each] for each in query.attributes), 0 * self._entities)


def training_queries(cards: Sequence[Card], seed: int) -> list[list[Query]]:
    """Writes ten queries for each card that keep its head noun. The first asks for no attribute.

    A card with aliases gets more queries that use those. With the head noun alone, a G1 beats a G2
    so easily that the hinge between them teaches nothing.
    """
    draw, named = random.Random(f"training-{seed}"), []
    for anchor, card in enumerate(cards):
        counts = [0, *(1 + number % _MOST_ATTRIBUTES for number in range(NAMES_A_CARD - 1))]
        nouns = [card.entity] * NAMES_A_CARD + [*card.aliases] * _NAMES_AN_ALIAS
        asked = zip(nouns, itertools.cycle(counts), strict=False)
        named.append([_query("training", anchor, card, *each, draw) for each in asked])
    return named


def held_out_queries(cards: Sequence[Card]) -> list[Query]:
    """Writes one query for every second card, or for every card of a small library. They are the
    same for every seed. Where a card has synonyms, half of the queries use one in place of the head
    noun."""
    draw, queries = random.Random("held-out"), []
    for number, anchor in enumerate(range(0, len(cards), 2 if len(cards) > 500 else 1)):
        card = cards[anchor]
        noun = draw.choice(card.synonyms) if card.synonyms and number % 2 else card.entity
        queries.append(_query("held_out", anchor, card, noun, draw.choice((1, 2)), draw))
    return queries


@functools.cache
def wording() -> JsonObject:
    return tomllib.loads((resources.files("vwjax.retriever") / "wording.toml").read_text("utf-8"))


def _attributes_of(card: Card) -> list[Attribute]:
    return [(key, value) for key, values in card.attributes.items() for value in values]


def _query(use: str, anchor: int, card: Card, noun: str, count: int, draw: random.Random) -> Query:
    keys = [key for key, values in card.attributes.items() if values]
    keys = draw.sample(keys, min(count, len(keys)))
    keys.sort(key=lambda key: _ADJECTIVE_ORDER.index(key) if key in _ADJECTIVE_ORDER else -1)
    attributes = tuple((key, draw.choice(card.attributes[key])) for key in keys)
    words = [draw.choice(wording()[use]["words"].get(value, [value])) for _, value in attributes]
    is_han = any("\u3400" <= character <= "\u9fff" for character in noun)
    template = draw.choice(wording()[use]["templates"]["han" if is_han else "latin"])
    text = template.format(it=("的" if is_han else " ").join([*words, noun]))
    return Query(text, anchor, attributes, noun == card.entity)
