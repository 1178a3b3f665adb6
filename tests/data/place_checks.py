"""Worlds that a construction's reward must tell apart, each played as a policy's adds would be.

python -m tests.data.place_checks DATASET SPLIT
"""

import random
import sys
from dataclasses import replace

import numpy as np

from vwjax.data import maps, open_dataset
from vwjax.data.building.draft import Seed
from vwjax.data.building.plans import is_ground
from vwjax.data.building.site import Site, Thing, map_of
from vwjax.data.checking import check_cases
from vwjax.data.everyday import everyday_asset
from vwjax.data.themes import read_themes
from vwjax.verifier import StrictRules
from vwjax.verifier.pairs import stack_pairs


def verdicts(pairs):
    """Checks each case on the things of a plot with that side, as if they had all been added."""
    finals = [
        maps.read_world(map_of(side, "grass", [("", each) for each in things]), case.catalog, 1.0)
        for case, things, side in pairs
    ]
    empty = [each.replace(active=np.zeros_like(each.active)) for each in finals]
    worlds = stack_pairs(empty, finals, least_capacity=320)
    return check_cases([case for case, *_ in pairs], *worlds, StrictRules())


def scattered(things, side, draw):
    """Gives each thing a free spot and a yaw at random, so that nothing collides."""
    site = Site(((0, 0), (side, side)))
    for thing in things:
        if spot := site.spot(replace(thing, yaw=draw.randrange(360), z=0), draw, step=0.1):
            site.put(spot)
    return site.things


def shuffled(seed, draw):
    """The ground stays where it was, which is the harder case."""
    ground = [each for each in seed.on_plot if is_ground(each, seed.theme)]
    return ground + scattered(
        [each for each in seed.on_plot if each not in ground], seed.side, draw
    )


def bare_minimum(case, side, draw):
    """One piece of each ground, one of each defining part, and the least of all that is listed."""
    place, *listed = case.query["constraints"]
    names = [part[0] for part in place["parts"]]
    for each in (each for each in listed if each["type"] in ("count", "present")):
        names += [f"{each.get('colour', '')} {each['entities'][0]}"] * each.get("least", 1)
    return scattered([Thing.of(n, everyday_asset(case.library, n)) for n in names], side, draw)


def mean_rewards(dataset, split, most=10**6):
    themes, draw = read_themes(dataset.folder / "themes.toml"), random.Random(0)
    worlds = [each for each in dataset.worlds.values() if each.split == split]
    seeds = {each.id: Seed(each, themes[each.theme], dataset.library) for each in worlds}
    cases = [case for case in dataset.cases(split) if case.place is not None]
    # These ask for nothing but the place, so the place alone must tell the worlds apart.
    plain = {case.query["theme"]: case for case in cases if case.query_type == "theme_only"}
    own = [seed for seed in seeds.values() if seed.theme.name in plain][:most]
    others = [draw.choice([c for name, c in plain.items() if name != s.theme.name]) for s in own]
    sides = [seeds[case.seed_world].side for case in cases[:most]]
    groups = {
        "seed worlds": [(plain[s.theme.name], s.on_plot, s.side) for s in own],
        "another theme's": [(c, s.on_plot, s.side) for c, s in zip(others, own, strict=True)],
        "shuffled": [(plain[s.theme.name], shuffled(s, draw), s.side) for s in own],
        "bare minimum": [
            (c, bare_minimum(c, n, draw), n) for c, n in zip(cases, sides, strict=False)
        ],
    }
    found = iter(verdicts([pair for pairs in groups.values() for pair in pairs]))
    return {name: np.array([next(found).reward for _ in pairs]) for name, pairs in groups.items()}


if __name__ == "__main__":
    for name, rewards in mean_rewards(open_dataset(sys.argv[1]), sys.argv[2]).items():
        print(
            f"{name}: {len(rewards)} worlds, mean {rewards.mean():.3f}, least {rewards.min():.3f}"
        )
