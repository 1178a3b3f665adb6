"""Controls that take a policy's own views away, to show whether it uses them."""

import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from vwjax.agent.episode import Episode, Observation, Policy, Reply, replies_of
from vwjax.agent.loop import EpisodeBatch
from vwjax.data.case import Case
from vwjax.data.queries import labels_of
from vwjax.data.sources.opening import selected_source
from vwjax.data.sources.selection import Selection
from vwjax.data.sources.source import Entry
from vwjax.evaluation.settings import EvalConfig
from vwjax.utils.errors import InputError
from vwjax.utils.stopwatch import Stopwatch

Images = Callable[[Case], np.ndarray]  # [I, H, W, 3] that are shown in place of a case's own
_GREY = 128


@dataclass(frozen=True)
class Controlled:
    """A policy whose every image is replaced, those of tools and of the request too. The text and
    the number of images stay as they were."""

    policy: Policy
    images: Images

    def respond(self, episodes: Sequence[Episode]) -> list[Reply | Future[Reply]]:
        for episode in episodes:
            episode.observations[-1] = _replaced(
                episode.observations[-1], self.images(episode.case)
            )
        return replies_of(self.policy, episodes)


def _replaced(seen: Observation, images: np.ndarray) -> Observation:
    def views() -> np.ndarray:
        return images[np.arange(len(seen._read_views())) % len(images)]

    pictures = tuple(itertools.islice(itertools.cycle(images), len(seen.pictures)))
    return replace(seen, _read_views=views, pictures=pictures)


def control_images(config: EvalConfig) -> Images:
    """Returns the images that an evaluation's control shows for each case."""
    settings = config.episode
    if not settings.views:
        raise InputError("--control needs a policy that has views")
    if config.control == "blank":
        return lambda case: np.full((1, *settings.image_size[::-1], 3), _GREY, np.uint8)
    donors = _Donors(config)

    @functools.lru_cache(maxsize=128)
    def first_images(case: Case) -> np.ndarray:
        batch = EpisodeBatch([donors.of(case)], settings, Stopwatch(), draws=False)
        return batch.episodes[0].observations[0].views

    return first_images


class _Donors:
    """Chooses whose views a case gets: its twin's, or else those of the split's next case that has
    another world. The choice does not depend on which cases are played."""

    def __init__(self, config: EvalConfig) -> None:
        whole = Selection(keeps_unreadable=True)
        source = selected_source(config.data, config.generator, whole, config.episode.seen_size)
        count = (config.limit or config.generator.cases) + 2
        self._entries = [each for each in source._entries(config.split, count) if each.query]
        self._places = {each.id: place for place, each in enumerate(self._entries)}

    def of(self, case: Case) -> Case:
        place, twins = self._places[case.id], labels_of(case.query).twins
        later = self._entries[place + 1 :] + self._entries[:place]
        own = [each for each in later if twins and each.query.get("twins") == twins]
        for other in filter(None, map(_readable, own or later)):
            is_elsewhere = other.seed_world is None or other.seed_world != case.seed_world
            if own or (is_elsewhere and (other.world.capacity or other.hidden)):
                return other
        raise InputError(f"--control swapped: the split has no other world to show for {case.id}")


def _readable(entry: Entry) -> Case | None:
    try:
        return replace(entry.read(), id=entry.id)
    except InputError:
        return None
