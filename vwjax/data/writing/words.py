"""Plurals, articles, numbers and lists, for the English of requests."""

import re
from collections.abc import Sequence

_PLURALS = {
    "sheep": "sheep",
    "cactus": "cacti",
    "loaf": "loaves",
    "bookshelf": "bookshelves",
    "snowman": "snowmen",
    "volcano": "volcanoes",
    "bamboo": "bamboo clumps",
    "barracks": "barracks",
    "crossroads": "crossroads",
    "deer": "deer",
    "fish": "fish",
    "leaf": "leaves",
    "shelf": "shelves",
    "person": "people",
}
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def plural(name: str) -> str:
    start, space, noun = name.rpartition(" ")
    if noun in _PLURALS or not noun.isascii():
        return start + space + _PLURALS.get(noun, noun)
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{name[:-1]}ies"
    return name + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def a(name: str) -> str:
    is_vowel = re.match("hour|hon[eo][su]|(?!u[nst]i|eu|one)[aeiou]", name, re.IGNORECASE)
    return f"{'an' if is_vowel else 'a'} {name}"


def counted(count: int, name: str) -> str:
    number = _NUMBERS[count] if count < len(_NUMBERS) else count
    return f"{number} {name if count == 1 else plural(name)}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def plot_sentence(x: float, y: float) -> str:
    """Says how far the ground reaches."""
    sides = f"{x:g} m in x and y" if x == y else f"{x:g} m in x, and from 0 to {y:g} m in y"
    return f"The plot runs from 0 to {sides}."
