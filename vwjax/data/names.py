"""Reads the kind of object from a file's name, such as "dead tree" from `tree_dead_small`."""

import functools
import re
import tomllib
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from importlib import resources

from vwjax.utils.files import JsonObject

_MOST_WORDS = 4
_NOT_PLURAL = ("ss", "us", "is", "barracks", "crossroads", "stairs", "steps", "canvas", "ruins")


@dataclass(frozen=True)
class ParsedName:
    entity: str
    size: str | None = None
    colour: str | None = None


@functools.cache
def _lexicon() -> JsonObject:
    tables = tomllib.loads((resources.files("vwjax.data") / "names.toml").read_text("utf-8"))
    roles = {word: role for role, words in tables["roles"].items() for word in words.split()}
    lists = {key: set(value.split()) for key, value in tables.items() if isinstance(value, str)}
    return tables | lists | {"roles": roles}


def role_of(entity: str) -> str | None:
    """Returns the part that `names.toml` gives a kind of object, such as `building`."""
    return _lexicon()["roles"].get(entity.rpartition(" ")[2])


def is_generic(name: str) -> bool:
    """Whether a file's or folder's name is one that exporters give to anything, such as `scene`."""
    return bool(words := _words_of(name)) and set(words) <= _lexicon()["generic"]


def _words_of(name: str) -> list[str]:
    """Splits a name into words of letters, and of the marks that many scripts combine with them."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return "".join(c if unicodedata.category(c)[0] in "LM" else " " for c in spaced).split()


def parse_name(name: str, colours: Collection[str]) -> ParsedName:
    known = _lexicon()
    name = unicodedata.normalize("NFC", name)
    written = _words_of(name)
    if "without" in written:  # a variant, such as building_A_withoutBase
        written = written[: written.index("without")]
    written = [word for word in written if len(word) > word.isascii()]
    sizes = [known["sizes"][word] for word in written if word in known["sizes"]]
    terms = [known["spellings"].get(word, word) for word in written]
    named = [term for term in terms if term in colours]
    kept = [term for term in terms if term not in {*known["sizes"], *known["noise"], *colours}]
    if not kept:  # an orange is a fruit
        return ParsedName(" ".join(terms) or name)
    if kept[0] == "trees":  # a clump of them in one model
        kept[0] = known["countable"]["trees"]
    kept = list(map(_singular, kept))
    entity = " ".join(kept if " " in name.strip() else _in_english_order(kept))
    entity = known["countable"].get(entity, entity)
    return ParsedName(entity, next(iter(sizes), None), next(iter(named), None))


def _singular(term: str) -> str:
    if not term.isascii() or len(term) < 4 or term.endswith(_NOT_PLURAL):
        return term
    return re.sub("ies$", "y", term) if term.endswith("ies") else _without_s(term)


def _without_s(term: str) -> str:
    return term[:-2] if term.endswith(("ches", "shes", "xes", "sses")) else term.removesuffix("s")


def _is_adjective(term: str) -> bool:
    known = _lexicon()
    is_participle = (len(term) > 5 and term.endswith("ed")) or term == "lit"
    return is_participle or term in known["adjectives"] or term in known["materials"]


def _in_english_order(terms: list[str]) -> list[str]:
    """Moves a name's noun to the end. Packs put it first, so that its variants sort together."""
    known, (first, *rest) = _lexicon(), terms
    nouns = [term for term in rest if role_of(term) or not _is_adjective(term)]
    if first in known["headings"] and (nouns or known["countable"].keys() & set(rest)):
        return _in_english_order(rest)
    if not rest or (_is_adjective(first) and not role_of(first) and first != "grass"):
        return terms
    role, last = role_of(first), role_of(rest[-1])
    if role == last == "vehicle":  # a taxi is a car already
        return rest
    if first == "grass" and "tree" in rest:
        return ["grove"]
    if not (role or last or all(map(_is_adjective, rest))):
        return terms
    # With a noun that is known at the end, as in fence_stone_gate, the nouns are in order already.
    is_compound = last and first != "tree" and role != "landscape"
    head = [first, rest.pop()] if is_compound else [first]
    rest.sort(key=lambda term: (not _is_adjective(term), term in {*known["materials"], "corner"}))
    return [*(known["as_adjectives"].get(term, term) for term in rest), *head]


def fault_of(entity: str) -> str | None:
    """Says why an entity would read badly in a request, if it would."""
    words = entity.split()
    if not entity.isascii():
        return None
    if re.search(r"[^a-z '-]", entity, re.IGNORECASE) or not re.search("[aeiouy]", entity):
        return "is a code, and not words"
    if len(words) > _MOST_WORDS:
        return f"has more than {_MOST_WORDS} words"
    if words[-1] in _lexicon()["sizes"] or (_is_adjective(words[-1]) and not role_of(entity)):
        return "does not end in a noun that can be counted"
    if _singular(words[-1]) != words[-1]:
        return "is a plural"
    if entity in ("cube", "thing", "stuff") or is_generic(entity):
        return "does not say what it is"
    return None
