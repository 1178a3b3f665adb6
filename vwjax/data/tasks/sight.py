"""Requests that need the views, since they pick one of several twins by its colour.

`twins` plants such objects in a seed world, for a precise edit. The task `sight` puts three in a
world of their own, and asks to delete one.
"""

import functools
import random
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import ImageColor

from vwjax.data.cards import COLOURS, SHADE, colour_shares
from vwjax.data.case import Case, Step
from vwjax.data.criteria import Deleted
from vwjax.data.datasets.records import case_on, flat_map, kept_and_extra
from vwjax.data.everyday import variants_of
from vwjax.data.library import Asset, Library, asset_with_mesh
from vwjax.data.procedural.kinds import kinds, mesh_and_size
from vwjax.data.queries import SIGHT_SIZE
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.worlds.visibility import layers_of
from vwjax.data.writing.definitions import Task
from vwjax.data.writing.draft import Seed
from vwjax.data.writing.phrasing import PLAIN
from vwjax.data.writing.small_worlds import SeedWorld, case_of, draw_ids
from vwjax.data.writing.words import sentence

LEAST_PIXELS = 16
_DISTINCT_COLOURS = ("red", "yellow", "green", "blue", "purple", "white")
_LEAST_SHARE, _STRAY_SHARE = 0.3, 0.08
_LEAST_CHANGE = 40  # in a channel, for a pixel to show which twin it is
TRIPLETS = 3
_NAMES = ("cottage", "barn", "tent")
_COLOURS = ("red", "yellow", "blue", "purple", "white")
_LANE = 4
GENERATED_SIGHT = "generated-sight"  # as `--data` names `sight_library`


@functools.cache
def sight_library() -> Library:
    """Returns a library that has each building in each colour. An asset's id does not reveal its
    colour."""
    assets = []
    for name in _NAMES:
        for number, colour in enumerate(_COLOURS):
            main = np.array(ImageColor.getrgb(COLOURS[colour]))
            mesh, size = mesh_and_size(*kinds()[name].painted({"*": main, "**": main * SHADE}))
            described = {"name": name, "category": "building", "size": size}
            assets.append(asset_with_mesh(mesh, id=f"{name}-{number + 1:02}", **described))
    return Library(assets, GENERATED_SIGHT)


def sight_case(case_id: str) -> Case:
    """Generates one case. The map lists the objects from left to right, and the oracle's thought
    names the colour of each."""
    draw, library = random.Random(case_id), sight_library()
    name, colours = draw.choice(_NAMES), draw.sample(_COLOURS, TRIPLETS)
    variants = dict(zip(_COLOURS, (a for a in library.assets if a.name == name), strict=True))
    side, margin, ids = TRIPLETS * _LANE, _LANE // 2, draw_ids(TRIPLETS, draw)
    placed = {
        colour: Thing(name, asset, margin + lane * _LANE, y, asset.size, instance_id=ids[lane])
        for lane, colour in enumerate(colours)
        for asset, y in [(variants[colour], draw.randint(margin, side - margin))]
    }
    world = SeedWorld("sight", tuple(variants.values()), side, tuple(placed.values()))

    subject = placed[wanted := draw.choice(colours)]
    seen = " ".join(f"{colour} {each.instance_id}" for colour, each in placed.items())
    thought = f"{seen}; delete {wanted} {subject.instance_id}"
    criterion = Deleted(expected_name=name, expected_pos=subject.place)
    request = sentence(draw.choice(PLAIN.wordings["delete"]).format(it=f"the {wanted} {name}"))
    step = Step("delete", name, subject.instance_id, thought=thought)
    return case_of(case_id, world, library, request, [criterion.written()], [step])


def twins(seed: Seed, draw: random.Random) -> tuple[Site, list[Thing], list[Thing]] | None:
    """Replaces the objects of one name by twins that differ only in place and colour, and that each
    show their colour in some view. It returns the new site, the replaced objects and the twins, or
    None if no name allows it."""
    (left, _), (right, _) = seed.site.bounds
    least_area = LEAST_PIXELS * ((right - left) / SIGHT_SIZE[0]) ** 2
    names = [name for name in seed.distinct_names if name in seed.record.offers]
    for name in draw.sample(names, len(names)):
        site, entity = seed.site.copy(), seed.entity(seed.offers[name])
        old, palette = site.named(name), _palette(seed.library, entity or "")
        if len(old) > min(3, len(palette)) or len(palette) < 2 or not all(map(site.is_loose, old)):
            continue
        colours = draw.sample(list(palette), max(len(old), draw.randint(2, min(3, len(palette)))))
        assets = [draw.choice(palette[colour]) for colour in colours]
        size = max((asset.size for asset in assets), key=np.prod)
        if size[0] * max(size[1:]) < least_area or not _unmistakable(assets, colours):
            continue
        model = Thing(name, assets[0], 0, 0, size, old[0].yaw if old else 0)
        if new := _placed(site, model, old, assets, draw):
            return (site, old, new) if _all_visible(seed, old, new) else None
    return None


@functools.lru_cache(maxsize=4096)
def _shares(asset: Asset) -> dict[str, float]:
    return colour_shares(asset.read_mesh(), asset.size)  # type: ignore[misc]


@functools.lru_cache(maxsize=512)
def _palette(library: Library, entity: str) -> dict[str, list[Asset]]:
    """Returns an entity's variants that are plainly of their card's colour, by that colour."""
    palette: dict[str, list[Asset]] = {}
    for asset in variants_of(library)[entity]:
        colour = library.cards[library.index_of_id[asset.id]].colour
        if colour in _DISTINCT_COLOURS and not asset.exempt:
            palette.setdefault(colour, []).extend(
                [asset] * (_shares(asset)[colour] >= _LEAST_SHARE)
            )
    return {colour: assets for colour, assets in palette.items() if assets}


def _unmistakable(assets: list[Asset], colours: list[str]) -> bool:
    """Whether no asset shows much of another's colour. A red cart with a load of hay could be "the
    yellow cart"."""
    shares = np.array([[_shares(asset)[colour] for colour in colours] for asset in assets])
    return bool((shares[~np.eye(len(assets), dtype=bool)] < _STRAY_SHARE).all())


def _placed(
    site: Site, model: Thing, old: list[Thing], assets: list[Asset], draw: random.Random
) -> list[Thing] | None:
    for thing in old:
        site.remove(thing)
    trial, spots = site.copy(), []
    for before in [*old, *[None] * (len(assets) - len(old))]:
        kept = before and model.at(before.x, before.y)
        spot = kept if kept and trial.fits(kept) else trial.spot(model, draw, step=0.5)
        if spot is None:
            return None
        spots.append(trial.put(spot))
    draw.shuffle(spots)
    return [site.put(replace(s, asset=asset)) for s, asset in zip(spots, assets, strict=True)]


def _all_visible(seed: Seed, old: list[Thing], new: list[Thing]) -> bool:
    """Draws the world again with the twins' colours passed along, and counts what changes."""
    changes = [thing.index for thing in old], [thing.element() for thing in new]
    source = flat_map(seed.record, kept_and_extra(seed.record, *changes))
    case = case_on(source, "sight", {}, seed.record, seed.library)
    world, slots = case.drawn(case.world), np.arange(-len(new), 0) + case.world.capacity
    swapped: Any = np.array(world.asset)
    swapped[slots] = np.roll(swapped[slots], 1)
    first, second = (
        layers_of(case, each, SIGHT_SIZE) for each in (world, world.replace(asset=swapped))
    )
    changed = np.abs(np.asarray(first.colour, int) - np.asarray(second.colour)).max(-1)
    telling = np.where(changed >= _LEAST_CHANGE, np.asarray(first.instance), 0)  # [V, H, W]
    ids = np.asarray(world.instance_id)[slots]
    return all((telling == each).sum((1, 2)).max() >= LEAST_PIXELS for each in ids)


TASK = Task(sight_case, sight_library)
