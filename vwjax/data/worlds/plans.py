"""How the oracle builds a seed world: its ground, then its buildings, and then its detail.

An agent cannot stretch an asset, and names one in everyday words. So ground is laid in pieces, and
each thing becomes the variant that its words stand for.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vwjax.data.case import Step
from vwjax.data.everyday import everyday_asset
from vwjax.data.library import Library
from vwjax.data.themes import SQUARE, Theme
from vwjax.data.worlds.completing import completed
from vwjax.data.worlds.patterns import with_patterns
from vwjax.data.worlds.settling import settled
from vwjax.data.worlds.site import Site, Thing
from vwjax.sim.world import Exempt

GROUND, BUILDINGS, DETAIL = STAGES = ("ground", "buildings", "detail")
LEAST_SHARE = 0.8  # of a planned asset's sides, for a hit to stand in for it
_GROUND_LEVEL = 0.25
_BUILDING_RADIUS = 2  # metres, in a world that has no theme to say what its buildings are
_ONE_ROW = 1.4  # ground that is less than this many pieces wide gets one row of them
_SIZE_WORDS = ("small", "medium", "large")


def is_ground(thing: Thing, theme: Theme) -> bool:
    assert thing.asset is not None
    is_stretched = thing.size[0] * thing.size[1] > 4 * thing.asset.size[0] * thing.asset.size[1]
    return thing.name in theme.ground or (thing.exempt == Exempt.COLLISION and is_stretched)


def plan_of(
    things: list[Thing], side: float, theme: Theme, library: Library, completes: bool = False
) -> list[Step]:
    """Returns the adds that build these objects, which are named by their entities, on a plot. One
    that no longer fits is left out. With `completes`, it is made a good place of its theme."""
    things = [each for each in things if not each.exempt & Exempt.SUPPORT]
    ground = [each for each in things if is_ground(each, theme)]
    planned = [(GROUND, piece) for each in ground for piece in _pieces(each, side, library)]
    fronts = {*theme.frontage, *theme.centre, theme.pier}

    def stage_of(thing: Thing) -> str:
        is_building = thing.name in fronts if theme.entities else thing.radius >= _BUILDING_RADIUS
        return BUILDINGS if is_building and thing.z <= _GROUND_LEVEL else DETAIL

    site, hosts, below = (
        Site(((0, 0), (side, side))),
        set[Thing](),
        Site(((0, 0), (side, side)), ground),
    )
    standing = (each for each in things if each not in ground)
    for thing in sorted(standing, key=lambda each: (STAGES.index(stage_of(each)), each.z)):
        stage = stage_of(thing)
        is_coloured = stage == BUILDINGS or thing.name in theme.traffic
        for dressed in _dressed(thing, is_coloured, library):
            under = [each for each in site.touching(replace(dressed, size=(0, 0, 0))) if each]
            if thing.z > _GROUND_LEVEL and under:
                on_top = replace(dressed, z=round(under[0].z + under[0].size[2], 2))
                if rested := settled(on_top, [each for _, each in planned], library):
                    hosts.add(under[0])
                    planned.append((stage, rested))
                break
            is_held = thing.z <= _GROUND_LEVEL or below.touching(dressed)
            if is_held and site.fits(dressed):
                standing_there = replace(dressed, z=max(thing.z, 0))
                if rested := settled(standing_there, [each for _, each in planned], library):
                    planned.append((stage, site.put(rested)))
                    break
    if completes:
        stages = {thing: stage for stage, thing in planned}

        def smallest(thing: Thing) -> Thing:
            return at_its_smallest(_step(stages.get(thing, DETAIL), thing, thing in hosts), thing)

        whole = completed(list(stages), ground, side, theme, library, smallest)
        planned = [(stages.get(each) or stage_of(_plainly(each, library)), each) for each in whole]
        planned.sort(key=lambda each: STAGES.index(each[0]))
    steps = [_step(stage, thing, thing in hosts) for stage, thing in planned]
    loose = {name for name in theme.wild if name not in fronts} - set(theme.verge)
    return with_patterns(steps, [thing for _, thing in planned], below, loose, library)


def _plainly(thing: Thing, library: Library) -> Thing:
    assert thing.asset is not None
    return replace(thing, name=library.card_of(thing.asset).entity)


def thing_of(step: Step, library: Library) -> Thing:
    """Returns what one of a plan's steps adds."""
    asset = everyday_asset(library, step.name)
    assert asset is not None
    x, y, z, yaw = step.vector
    return Thing(step.name, asset, x, y, asset.size, yaw, z)


def at_its_smallest(step: Step, thing: Thing) -> Thing:
    """Returns what a step adds if the oracle takes the smallest hit that it would."""
    x, y, z = thing.size
    return replace(thing, size=(LEAST_SHARE * x, LEAST_SHARE * y, z)) if step.asset_id else thing


def _step(stage: str, thing: Thing, is_host: bool) -> Step:
    assert thing.asset is not None
    vector = tuple(round(float(each), 2) for each in (thing.x, thing.y, thing.z, thing.yaw % 360))
    # A search may find another variant, which would not do for ground or under something else.
    asset_id = None if stage == GROUND or is_host else thing.asset.id
    return Step("add", thing.name, None, vector, asset_id=asset_id, stage=stage)


def _named(thing: Thing, words: str, library: Library) -> Thing | None:
    asset = everyday_asset(library, name := " ".join([*words.split(), thing.name]))
    is_same_kind = asset and library.card_of(asset).entity == thing.name
    return (
        replace(thing, name=name, asset=asset, size=asset.size) if asset and is_same_kind else None
    )


def _dressed(thing: Thing, is_coloured: bool, library: Library) -> Iterator[Thing]:
    """Yields an object under each everyday name that could stand for it, from the plainest name to
    those of smaller variants."""
    assert thing.asset is not None
    card = library.card_of(thing.asset)
    words = (card.colour or "") * is_coloured
    words = "snowy" if card.attributes.get("style") == ("snowy",) else words
    yield from filter(None, (_named(thing, f"{size} {words}", library) for size in ("", "small")))
    if everyday_asset(library, thing.asset.name) is thing.asset:
        yield replace(thing, name=thing.asset.name, size=thing.asset.size)


def _pieces(ground: Thing, side: float, library: Library) -> Iterator[Thing]:
    """Covers a stretched piece of ground with the variant that is nearest to it in width."""
    assert ground.asset is not None
    if np.allclose(ground.size, ground.asset.size, rtol=0.01):
        yield from itertools.islice(_dressed(ground, False, library), 1)
        return
    colour, lengths = library.card_of(ground.asset).colour or "", np.array(ground.size[:2])
    named = (_named(ground, f"{size} {colour}", library) for size in _SIZE_WORDS)
    variants = sorted(filter(None, named), key=lambda each: each.size[0]) or [
        next(_dressed(ground, False, library))
    ]
    piece = min(variants, key=lambda each: abs(each.size[1] - lengths[1]))
    counts = np.ceil(lengths / piece.size[:2] - 0.02).clip(1).astype(int)
    counts[1] = 1 if lengths[1] < _ONE_ROW * piece.size[1] else counts[1]
    counts = np.ones(2, int) if ground.name == SQUARE else counts  # it is round
    spans = np.maximum(lengths - piece.size[:2], 0) / 2 * (counts > 1)
    cos, sin = math.cos(math.radians(ground.yaw)), math.sin(math.radians(ground.yaw))
    for y in np.linspace(-spans[1], spans[1], counts[1]):
        for x in np.linspace(-spans[0], spans[0], counts[0]):
            place = np.clip([ground.x + cos * x - sin * y, ground.y + sin * x + cos * y], 0, side)
            yield piece.at(*place.tolist())
