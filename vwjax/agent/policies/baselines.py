"""Policies that do nothing or act at random, as baselines for a score."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.oracle import edits_text
from vwjax.data.case import DIRECTIONS, EDIT_KINDS, Case, Step
from vwjax.data.writing.phrasing import ANGLES, PLAIN


class NoopPolicy:
    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        return [Reply("Done.") for _ in episodes]


class RandomPolicy:
    """Makes one well-formed edit, whatever was asked."""

    def __init__(self, seeds: dict[Case, str]) -> None:
        """Takes a seed for each case."""
        self._seeds = seeds

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        return [Reply("Done." if each.replies else self._edit(each)) for each in episodes]

    def _edit(self, episode: Episode) -> str:
        case, draw = episode.case, random.Random(self._seeds[episode.case])
        world: Any = case.world
        slots = np.flatnonzero(world.active & (world.scatter == 0)).tolist()
        offered = list(case.catalog.whitelist or case.library.index_of_name)
        kinds = [kind for kind in EDIT_KINDS if (offered if kind == "add" else slots)]
        if not kinds:
            return "Done."
        if (kind := draw.choice(kinds)) == "add":
            reach = np.nan_to_num(world.bounds[1, :2], posinf=20).tolist()
            place = tuple(round(draw.uniform(0, side)) for side in reach)
            return edits_text(episode, [Step("add", draw.choice(offered), None, place)])
        slot, distance = draw.choice(slots), draw.choice(PLAIN.distances)
        step = Step(kind, case.catalog.name(world.name[slot]), int(world.instance_id[slot]))
        if kind == "translate":
            step = replace(
                step, vector=tuple(distance * n for n in draw.choice([*DIRECTIONS.values()]))
            )
        elif kind == "rotate":
            step = replace(step, vector=(draw.choice(ANGLES) * draw.choice((-1, 1)),))
        return edits_text(episode, [step])
