"""Gathers what the kernels for open-ended requests know of a library's assets."""

import functools
import tomllib
from collections import defaultdict
from importlib import resources
from typing import Any

import numpy as np

from vwjax.data.library import Asset, Library
from vwjax.verifier.constraints import NONE
from vwjax.verifier.traits import Role, Traits

_FLAT = 0.2  # of its shorter side, as the most that a piece of ground is high


@functools.lru_cache(maxsize=4)
def card_numbers(library: Library) -> tuple[dict[str, int], dict[str, int]]:
    """Returns a number for each of the library's entities, and one for each of its colours."""
    entities, colours = ({getattr(c, key) for c in library.cards} for key in ("entity", "colour"))
    return (
        {name: number for number, name in enumerate(sorted(entities))},
        {name: number for number, name in enumerate(sorted(colours - {None}))},
    )


@functools.lru_cache(maxsize=4)
def traits_of(library: Library) -> Traits:
    (entities, colours), cards = card_numbers(library), library.cards
    roles = (roles_of(card.entity, each) for card, each in zip(cards, library.assets, strict=True))
    columns: dict[str, Any] = {
        "entity": np.array([*(entities[card.entity] for card in cards), NONE], np.int32),
        "colour": np.array([*(colours.get(card.colour or "", NONE) for card in cards), NONE], "i4"),
        "size": np.array([*(asset.size for asset in library.assets), (0, 0, 0)], np.float32),
        "roles": np.array([*roles, 0], np.int32),
    }
    return Traits(**columns)


def roles_of(entity: str, asset: Asset) -> Role:
    """Returns the roles that `roles.toml` gives an asset of that entity."""
    listed, (x, y, z) = _listed_roles(), asset.size
    roles = listed.get(entity) or listed.get(entity.rpartition(" ")[2], Role(0))
    return roles if z <= _FLAT * min(x, y) else roles & ~Role.GROUND


@functools.cache
def _listed_roles() -> dict[str, Role]:
    tables = tomllib.loads((resources.files("vwjax.data") / "roles.toml").read_text("utf-8"))
    roles: dict[str, Role] = defaultdict(lambda: Role(0))
    for role, names in tables.items():
        for name in names.split(","):
            roles[name.strip()] |= Role[role.upper()]
    return dict(roles)
