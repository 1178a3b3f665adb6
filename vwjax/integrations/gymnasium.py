"""The episode loop as Gymnasium environments. Importing this registers `vwjax/World-v0`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vwjax.agent.calls import says_done
from vwjax.agent.episode import Episode, Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.observers import views_at
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.toolboxes import check_episode_settings, tool_schemas
from vwjax.data.case import Case, check_rewardable
from vwjax.data.sources.opening import open_source
from vwjax.data.sources.source import CaseSource
from vwjax.render.cameras import VIEWS
from vwjax.sim.world import stack_padded
from vwjax.utils.errors import InputError
from vwjax.utils.extras import require
from vwjax.utils.files import JsonObject
from vwjax.utils.stopwatch import Stopwatch

require("gymnasium", "gymnasium")
import gymnasium as gym  # noqa: E402

from vwjax.integrations.text_space import AnyText  # noqa: E402

__all__ = ["WorldEnv", "WorldVectorEnv"]

Cases = CaseSource | Sequence[Case] | Callable[[int], Case]
Observed = dict[str, Any]

_TEXT_BYTES = 2**18
_METADATA = {"render_modes": ["rgb_array"], "render_fps": 1}


@dataclass(frozen=True)
class _Slot:
    batch: EpisodeBatch
    index: int

    @property
    def episode(self) -> Episode:
        return self.batch.episodes[self.index]


class _Episodes:
    """The episode that each environment is playing. Those that began together share a batch, which
    steps in one call."""

    def __init__(self, cases: Cases | None, settings: EpisodeSettings | None) -> None:
        cases = open_source() if cases is None else cases
        self._listed = cases if isinstance(cases, Sequence) else ()
        self._case_at: Callable[[int], Case]
        if isinstance(cases, CaseSource):
            self._case_at, self._size = functools.partial(cases.case, "rl"), cases.size("rl")
        elif callable(cases):
            self._case_at, self._size = cases, None
        else:
            self._case_at, self._size = cases.__getitem__, len(cases)
        self.settings = settings = settings or EpisodeSettings()
        if self._size == 0:
            raise InputError("cases: the sequence is empty")
        check_episode_settings(settings)
        self._shape = (settings.images, *settings.image_size[::-1], 3)
        self.slots: dict[int, _Slot] = {}

    def observation_space(self, text_bytes: int) -> gym.spaces.Dict:
        views = gym.spaces.Box(0, 255, self._shape, np.uint8)
        return gym.spaces.Dict({"text": AnyText(text_bytes), "views": views})

    def begin(
        self,
        places: Sequence[int],
        randoms: Sequence[np.random.Generator],
        chosen: Sequence[object] | None = None,
    ) -> None:
        """Starts episodes in some environments. `chosen` names a case for each. Where it has None,
        that environment's own generator draws one."""
        drawn = [int(randoms[n].integers(self._size or 2**31)) for n in places]
        wanted = zip(chosen or drawn, drawn, strict=True)
        cases = [self._case(index if name is None else name) for name, index in wanted]
        check_rewardable(cases)
        spare = (1 << (len(cases) - 1).bit_length()) - len(cases)  # few sizes are compiled
        batch = EpisodeBatch(
            cases + cases[:1] * spare, self.settings, Stopwatch(), observes_end=True
        )
        self.slots |= {place: _Slot(batch, index) for index, place in enumerate(places)}

    def _case(self, name: object) -> Case:
        if isinstance(name, Case):
            return name
        if isinstance(name, int | np.integer) and 0 <= name < (self._size or np.inf):
            return self._case_at(int(name))
        if named := [case for case in self._listed if case.id == name]:
            return named[0]
        raise InputError(f"options: case: {name!r} is not a case, nor the index or id of one")

    def step(self, actions: dict[int, str]) -> dict[int, float]:
        """Runs a reply in some environments, and returns the reward of each episode that has
        ended."""
        turns: dict[EpisodeBatch, dict[int, Reply]] = {}
        for place, action in actions.items():
            if not isinstance(action, str):
                raise InputError(f"an action is the text of a reply, not {type(action).__name__}")
            turns.setdefault(self.slots[place].batch, {})[self.slots[place].index] = Reply(action)
        for batch, replies in turns.items():
            batch.advance(replies)
        ended = [place for place in actions if self.has_ended(place)]
        for batch in {self.slots[place].batch for place in ended}:
            batch.verify()
        return {place: self.slots[place].episode.reward for place in ended}

    def has_ended(self, place: int) -> bool:
        episode = self.slots[place].episode
        said = episode.replies[-1].text if episode.replies and self.settings.done_tag else ""
        limits = (len(episode.observations), self.settings.turns_for(episode.case.query))
        return len(episode.replies) in limits or says_done(said)

    def observe(self, place: int) -> Observed:
        seen = self.slots[place].episode.observations[-1]
        views = seen._read_views()  # an empty world may have none, and a request fewer pictures
        return {
            "text": seen.text,
            "views": stack_padded([views], self._shape[0])[0]
            if len(views) < self._shape[0]
            else views,
        }

    def info(self, place: int) -> JsonObject:
        episode = self.slots[place].episode
        return {"case_id": episode.case.id, "system_prompt": episode.system_prompt}

    def picture(self, place: int) -> np.ndarray:
        episode = self.slots[place].episode
        views = views_at(episode, len(episode.worlds) - 1)
        blank = np.zeros((len(VIEWS), *self._shape[1:]), np.uint8)
        return np.hstack(list(views if len(views) else blank))


class WorldEnv(gym.Env[Observed, str]):
    """A Gymnasium environment in which an action is the text of a reply.

    An observation has `text` and `views`, and the reward comes when the episode ends. The attribute
    `tools` has the schemas to show a model, and `info` has its `system_prompt`.

    Args:
        cases: The cases to draw from: a `CaseSource`, whose `rl` split is used, a sequence, or a
            function from a random index to a case. By default, cases are generated.
        settings: How episodes are run, observed and scored.
        render_mode: `rgb_array`, or None.
        text_bytes: The longest text, in UTF-8, that `flatten` and shared memory can hold.
    """

    metadata = _METADATA

    def __init__(
        self,
        cases: Cases | None = None,
        settings: EpisodeSettings | None = None,
        render_mode: str | None = None,
        text_bytes: int = _TEXT_BYTES,
    ) -> None:
        self._episodes, self.render_mode = _Episodes(cases, settings), render_mode
        self.observation_space, self.action_space = (
            self._episodes.observation_space(text_bytes),
            AnyText(text_bytes),
        )
        self.tools = tool_schemas(self._episodes.settings)

    def reset(
        self, *, seed: int | None = None, options: JsonObject | None = None
    ) -> tuple[Observed, JsonObject]:
        """Starts an episode, and returns its first observation and `info`. Its case is random,
        unless `options["case"]` gives one, or the index or id of one."""
        super().reset(seed=seed)
        self._episodes.begin([0], [self.np_random], [(options or {}).get("case")])
        return self._episodes.observe(0), self._episodes.info(0)

    def step(self, action: str) -> tuple[Observed, float, bool, bool, JsonObject]:
        """Runs a reply's tool calls, and returns the observation, reward, `terminated`, `truncated`
        and `info`."""
        if not self._episodes.slots or self._episodes.has_ended(0):
            raise gym.error.ResetNeeded("call reset to start an episode")
        rewards = self._episodes.step({0: action})
        return (
            self._episodes.observe(0),
            rewards.get(0, 0.0),
            bool(rewards),
            False,
            self._episodes.info(0),
        )

    def render(self) -> Any:
        """Returns a picture of the latest world, if `render_mode` is `rgb_array`."""
        return self._episodes.picture(0) if self.render_mode else None


class WorldVectorEnv(gym.vector.VectorEnv[Observed, Any, Any]):
    """A vector of `num_envs` environments like `WorldEnv`, which are stepped, drawn and verified in
    batches.

    An environment whose episode has ended starts a new one on the next step, and ignores that
    step's action.
    """

    metadata = _METADATA | {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int,
        cases: Cases | None = None,
        settings: EpisodeSettings | None = None,
        render_mode: str | None = None,
        text_bytes: int = _TEXT_BYTES,
    ) -> None:
        self._episodes, self.num_envs, self.render_mode = (
            _Episodes(cases, settings),
            num_envs,
            render_mode,
        )
        self.single_observation_space = self._episodes.observation_space(text_bytes)
        self.single_action_space = AnyText(text_bytes)
        self.observation_space = gym.vector.utils.batch_space(
            self.single_observation_space, num_envs
        )
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, num_envs)
        self._randoms = [gym.utils.seeding.np_random()[0] for _ in range(num_envs)]
        self.tools = tool_schemas(self._episodes.settings)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: JsonObject | None = None
    ) -> tuple[Observed, JsonObject]:
        """Starts episodes, and returns every environment's observation and `info`.

        `seed` is a list with one for each environment, or the first of consecutive ones.
        `options["reset_mask"]` is a boolean array of the environments to reset, by default all.
        `options["case"]` is as for `WorldEnv`, or a list with an entry for each environment.
        """
        options, count = options or {}, self.num_envs
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + count)
        if len(seeds := [None] * count if seed is None else seed) != count:
            raise InputError(f"seed: give one, or a list of {count}")
        mask, chosen = np.asarray(options.get("reset_mask", [True] * count)), options.get("case")
        chosen = chosen if isinstance(chosen, list | tuple | np.ndarray) else [chosen] * count
        if mask.shape != (count,) or mask.dtype != bool or not mask.any() or len(chosen) != count:
            raise InputError(
                f"options: give {count} entries in case, and in reset_mask with one true"
            )
        if not (self._episodes.slots or mask.all()):
            raise gym.error.ResetNeeded("the first reset must start every environment")
        places = np.flatnonzero(mask).tolist()
        for place in places:
            if (own := seeds[place]) is not None:
                self._randoms[place] = gym.utils.seeding.np_random(int(own))[0]
        self._episodes.begin(places, self._randoms, [chosen[place] for place in places])
        return self._observe()

    def step(self, actions: Sequence[str]) -> tuple[Observed, Any, Any, Any, JsonObject]:
        """Runs one reply in each environment, and returns what `WorldEnv.step` does, with a leading
        axis `num_envs`."""
        if not self._episodes.slots:
            raise gym.error.ResetNeeded("call reset to start the episodes")
        episodes, given = self._episodes, dict(zip(range(self.num_envs), actions, strict=True))
        again = [place for place in given if episodes.has_ended(place)]
        earned = episodes.step(
            {place: text for place, text in given.items() if not episodes.has_ended(place)}
        )
        if again:
            episodes.begin(again, self._randoms)
        rewards = np.array([earned.get(place, 0.0) for place in given])
        ended, (seen, infos) = np.array([place in earned for place in given]), self._observe()
        return seen, rewards, ended, np.zeros_like(ended), infos

    def render(self) -> Any:
        """Returns a picture of each environment's latest world, if `render_mode` is `rgb_array`."""
        return (
            tuple(map(self._episodes.picture, range(self.num_envs))) if self.render_mode else None
        )

    def _observe(self) -> tuple[Observed, JsonObject]:
        seen, infos = list(map(self._episodes.observe, range(self.num_envs))), JsonObject()
        for place in range(self.num_envs):
            infos = self._add_info(infos, self._episodes.info(place), place)
        views = np.stack([each["views"] for each in seen])
        return {"text": tuple(each["text"] for each in seen), "views": views}, infos


gym.register(
    "vwjax/World-v0",
    entry_point=f"{__name__}:WorldEnv",
    vector_entry_point=f"{__name__}:WorldVectorEnv",
)
