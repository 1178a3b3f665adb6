"""Chooses the assets and themes that a dataset keeps out of its training splits."""

import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from vwjax.data import maps
from vwjax.data.case import Step
from vwjax.data.datasets.records import QueryRecord, WorldRecord
from vwjax.data.everyday import everyday_asset, variants_of
from vwjax.data.library import Library
from vwjax.data.themes import Theme
from vwjax.data.writing.draft import Seed
from vwjax.utils.errors import InputError

_SPARE_SHARE = 0.1  # of a library, which is held out by default if training does not use it


@dataclass(frozen=True)
class HeldOut:
    themes: frozenset[str] = frozenset()
    assets: frozenset[str] = frozenset()  # by id


def chosen_to_hold_out(
    library: Library, themes: dict[str, Theme], names: Sequence[str], share: float, seed: int
) -> HeldOut:
    """Holds out the named themes, every kind of asset that only they use, and a share of the other
    kinds' assets. Such a kind keeps its ground pieces, and the asset that its plain name means."""
    if not 0 <= share < 1:
        raise InputError("--hold-out-assets must be at least 0, and under 1")
    if unknown := [name for name in names if name not in themes]:
        raise InputError(f"--hold-out-themes: {unknown[0]!r} is not one of {', '.join(themes)}")
    if names and set(names) == set(themes):
        raise InputError("--hold-out-themes must leave a theme to train on")

    def kinds_in(is_held: bool) -> set[str]:
        own = (theme for name, theme in themes.items() if (name in names) == is_held)
        return {kind for theme in own for kind in (*theme.entities, *theme.ground)}

    whole, draw, held = kinds_in(True) - kinds_in(False), random.Random(f"held-{seed}"), set[str]()
    for kind, assets in variants_of(library).items():
        spare = [a for a in assets if a is not everyday_asset(library, kind) and not a.exempt]
        count = min(int(share * len(assets) + draw.random()), len(spare)) if share else 0
        held |= {each.id for each in (assets if kind in whole else draw.sample(spare, count))}
    return HeldOut(frozenset(names), frozenset(held))


def spare_assets(library: Library, used: Collection[str], seed: int) -> frozenset[str]:
    """Returns some assets that the training splits happen not to use. None is the one that a
    kind's plain name means."""
    plain = {everyday_asset(library, kind) for kind in variants_of(library)}
    unused = [a.id for a in library.assets if a.id not in used and a not in plain]
    count = min(round(_SPARE_SHARE * len(library.assets)), len(unused))
    return frozenset(random.Random(f"spare-{seed}").sample(unused, count))


def assets_of_world(world: WorldRecord) -> set[str]:
    """Returns the ids of the assets that a seed world has or offers."""
    return {*world.offers.values(), *_ids(maps.listed_elements(world.map), ())}


def assets_of_query(query: QueryRecord, world: Seed) -> set[str]:
    """Returns the ids of the assets that a query plants, hides or adds."""
    plan = [step for step, _ in world.plan] if query.follows_plan else []
    hidden = (each for c in query.query.get("constraints", ()) for each in c.get("objects", ()))
    return set(_ids([*query.extra, *hidden], [*query.solution, *plan]))


def _ids(elements: Iterable[maps.Element], steps: Iterable[Step]) -> Iterator[str]:
    return filter(None, [*map(maps.written_id, elements), *(step.asset_id for step in steps)])
