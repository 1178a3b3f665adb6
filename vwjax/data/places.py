"""Reads a query's `place` constraint, and turns a kind of place into the kernels' arrays."""

import functools
from collections.abc import Collection, Iterable
from typing import Any, Literal

import jax
import numpy as np
from pydantic import Field

from vwjax.data.constraints import constraint_of_type
from vwjax.data.library import Library
from vwjax.data.themes import Amount, Theme, themes_of
from vwjax.data.traits import card_numbers, traits_of
from vwjax.data.value_types import Count
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient, validated
from vwjax.verifier.places.contents import KINDS, MAX_PARTS, Recipe, count_asked
from vwjax.verifier.places.scoring import CHECKS, Place
from vwjax.verifier.traits import Role

_ROLES = {
    "floors": Role.FLOOR,
    "ways": Role.WAY,
    "squares": Role.SQUARE,
    "waters": Role.WATER,
    "afloat": Role.AFLOAT,
    "crossing": Role.TRAFFIC | Role.WADING,
    "fronts": Role.DOOR,
    "may_front": Role(0),
    "foreign": Role(0),
}
_OUT_OF_PLACE = 0.5  # the strangeness of what a theme neither lists as fitting nor as foreign
_LEAST_RIVALS = 16


class _WrittenPlace(Lenient):
    parts: list[list[str]] = Field(default=[], max_length=MAX_PARTS)
    roles: dict[Literal[tuple(_ROLES)], list[str]] = {}  # type: ignore[valid-type]
    checks: list[Literal[CHECKS]] = list(CHECKS)  # type: ignore[valid-type]
    kinds: Count | None = Field(default=None, ge=1)


def read_place(query: JsonObject, library: Library) -> Place | None:
    """Reads a query's `place` constraint, if it has one. The place is the query's `theme`, unless
    the constraint has parts of its own."""
    if not (found := constraint_of_type(query, "place")):
        return None
    asked = {name for each in query["constraints"] for name in each.get("entities") or ()}
    with located(found[0]):
        written, name = validated(_WrittenPlace, found[1]), query.get("theme")
        # A dataset of version 3 has a copy of its theme's parts here, and always gives `kinds`.
        is_copy = written.kinds is not None and str(name) in themes_of(library)
        if is_copy or not (written.parts or written.roles):
            place = place_of(theme_named(name, library), library, asked)
        else:
            place = _place_as_written(written, library, asked)
    return place.replace(checked=place.checked & np.isin(CHECKS, written.checks))


def theme_named(name: object, library: Library) -> Theme:
    """Finds one of a library's themes, in any case and with `_` or `-` for a space."""

    def plain(text: object) -> str:
        return " ".join(str(text).casefold().replace("_", " ").replace("-", " ").split())

    themes = themes_of(library)
    if theme := {plain(key): each for key, each in themes.items()}.get(plain(name)):
        return theme
    raise InputError(f"theme: {name!r} is not one of {', '.join(themes)}")


def place_of(theme: Theme, library: Library, asked: Collection[str] = ()) -> Place:
    """Returns a theme's place. What a request has `asked` for by name always belongs there."""
    roles = {
        "floors": [theme.floor, *theme.floors],
        "ways": [theme.path, *theme.ways],
        "squares": [theme.junction],
        "waters": [theme.water, *theme.waters],
        "afloat": [*theme.afloat, *(theme.centre if theme.plan == "shore" else ())],
        "crossing": [theme.pier, *theme.traffic, *theme.crossing],
    }
    place = _place(_recipe_of(theme, library), roles, library, asked)
    faceless = _mask(theme.faceless, library)
    # A theme that has only a few kinds of object must repeat them.
    unchecked = ["varied", "mixed"] * (len(theme.entities) < KINDS) + ["orderly"] * theme.ruined
    # Frontage of a kind that `roles.toml` does not know is taken for a building.
    unknown = _mask(theme.frontage, library) & (place.roles == 0)
    doors = np.where(unknown, int(Role.DOOR), place.roles)
    return place.replace(
        roles=np.where(faceless, doors & ~int(Role.DOOR), doors),
        kinds=np.int32(np.clip(len(theme.entities) // 2, 1, KINDS)),
        checked=~np.isin(CHECKS, unchecked),
    )


def needs_in_words(place: Place, side: float, library: Library) -> list[str]:
    """Says what each of a place's parts comes to on a plot, such as "4 of (cottage, cabin)"."""
    recipe: Any = place.recipe
    entities, counts = np.array(list(card_numbers(library)[0])), count_asked(recipe.counts, side)
    return [
        (f"{100 * cover:.2g}% of the plot in " if cover else f"{count:g} of ")
        + f"({', '.join(entities[part[:-1]])})"
        for part, count, cover in zip(recipe.parts, counts, recipe.covers, strict=True)
        if part.any()
    ]


@functools.lru_cache(maxsize=4)
def rivals_of(library: Library) -> Recipe:
    """Returns the recipes [T] of all the kinds of place that a library's requests may ask for."""
    return rivals_among(themes_of(library).values(), library)


def rivals_among(themes: Iterable[Theme], library: Library) -> Recipe:
    """Returns the recipes of these themes. Themes that need the same objects count as one kind of
    place."""
    kinds = {frozenset(each.names for each in theme.needed): theme for theme in themes}
    recipes = [_recipe_of(theme, library) for theme in kinds.values()]
    nowhere = _recipe([Amount(1, ())], np.zeros(len(_mask((), library))), library)
    nowhere = nowhere.replace(strangeness=np.full_like(nowhere.strangeness, 1e6))
    recipes += [nowhere] * (-len(recipes) % _LEAST_RIVALS or _LEAST_RIVALS * (not recipes))
    return jax.tree.map(lambda *own: np.stack(own), *recipes)


def _place_as_written(written: _WrittenPlace, library: Library, asked: Collection[str]) -> Place:
    fields = {f"roles.{key}": names for key, names in written.roles.items()}
    for field, names in (*fields.items(), *(("parts", part) for part in written.parts)):
        if unknown := [name for name in names if name not in card_numbers(library)[0]]:
            raise InputError(f"{field}: no asset's card has {unknown[0]!r}")
    amounts = [Amount(1, tuple(part)) for part in written.parts if part]
    recipe = _recipe(amounts, _mask(written.roles.get("foreign", ()), library), library)
    place = _place(recipe, written.roles, library, asked)
    checked = np.array(CHECKS) != "distinct"  # since it is none of the themes
    return place.replace(checked=checked, kinds=np.int32(written.kinds or KINDS))


def _place(recipe: Recipe, named: dict[str, Any], library: Library, asked: Collection[str]) -> Any:
    traits, is_asked = traits_of(library), _mask(asked, library)
    roles: Any = np.zeros(len(is_asked), np.int32)
    np.bitwise_or.at(roles, np.where(traits.entity < 0, -1, traits.entity), traits.roles)
    for key, names in named.items():
        role, chosen = _ROLES[key], _mask(names, library)
        # A kind of ground is of one sort only.
        others = int(Role.GROUND) if role & Role.GROUND else 0
        roles[chosen] = roles[chosen] & ~others | int(role)
    recipe = recipe.replace(strangeness=recipe.strangeness * ~is_asked)
    usual: Any = {"checked": np.ones(len(CHECKS), bool), "kinds": np.int32(KINDS)}
    return Place(recipe=recipe, roles=roles, is_asked=is_asked, **usual)


def _recipe_of(theme: Theme, library: Library) -> Recipe:
    needed = (name for each in theme.needed for name in each.names)
    own = _mask([*theme.entities, *theme.ground, theme.pier, *theme.fitting, *needed], library)
    foreign = _mask([*theme.foreign, *theme.misfits], library)
    strangeness = np.where(foreign, 1, _OUT_OF_PLACE * bool(theme.fitting) * ~own)
    return _recipe(theme.needed, strangeness, library)


def _recipe(amounts: Collection[Amount], strangeness: np.ndarray, library: Library) -> Recipe:
    padded = [*amounts, *[Amount(0, ())] * (MAX_PARTS - len(amounts))]
    arrays: dict[str, Any] = {
        "parts": np.stack([_mask(each.names, library) for each in padded]),
        "counts": np.array([each.number for each in padded], np.float32),
        "covers": np.array([each.cover for each in padded], np.float32),
        "strangeness": strangeness.astype(np.float32),
    }
    return Recipe(**arrays)


def _mask(names: Iterable[str], library: Library) -> Any:
    """Returns a mask [E] of the named entities that the library has."""
    numbers, _ = card_numbers(library)
    mask = np.zeros(len(numbers) + 1, bool)
    mask[[numbers[name] for name in names if name in numbers]] = True
    return mask
