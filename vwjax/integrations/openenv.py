"""`vwjax serve --openenv`: episodes behind OpenEnv's own server."""

import random
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from openenv.core import env_server
from openenv.core.env_server.types import EnvironmentMetadata
from pydantic import BaseModel, ConfigDict, Field

from vwjax.data.case import Case
from vwjax.integrations.observing import png_in_base64
from vwjax.integrations.sessions import Served, Sessions
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.records import validated

NAME = "vwjax"
MOST_SESSIONS = 4096
_IDLE_S = 24 * 3600
_ENDLESS, _MOST_LISTED = 2**31, 100_000


class WorldAction(env_server.Action):
    reply: str = Field(description="The model's whole reply, with any calls in <tool_call> tags")


class WorldObservation(env_server.Observation):
    """Show the model `text`, `images` and `text_after`, in that order."""

    text: str = ""
    images: list[str] = Field(default=[], description="The views, as PNG files in base64")
    text_after: str = ""
    system_prompt: str | None = Field(default=None, description="With the first observation")
    tools: list[JsonObject] | None = Field(default=None, description="With the first observation")
    components: dict[str, float] = Field(default={}, description="Of the reward, at the end")


class _Choice(BaseModel):
    """The arguments of `reset`."""

    model_config = ConfigDict(extra="forbid", strict=True)
    seed: int | None = None
    episode_id: str | None = None
    split: str = "rl"
    index: int | None = Field(default=None, ge=0, lt=_ENDLESS)


class WorldEnvironment(env_server.Environment):
    """One session. The server gives each a thread, so those that wait together are batched."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, sessions: Sessions) -> None:
        super().__init__()
        self._sessions, self._replies, self._named = sessions, list[str](), JsonObject()
        self._case: Case | None = None  # of the episode in play

    def reset(self, **arguments: Any) -> WorldObservation:
        """Starts the case at `index` of `split`, or else one that `seed` draws."""
        chosen = validated(_Choice, arguments)
        drawn = random.Random(chosen.seed).randrange(self.num_tasks(chosen.split))
        index = drawn if chosen.index is None else chosen.index
        case = self._sessions.case(chosen.split, index)
        seen = WorldObservation(**self._sessions.shown(case, []))
        self._case, self._replies = case, []
        self._named = {"episode_id": chosen.episode_id, "split": chosen.split, "index": index}
        self._named["case_id"] = case.id
        return seen

    def step(self, action: WorldAction, timeout_s: float | None = None) -> WorldObservation:
        """Runs a reply's calls. After an error nothing has changed, so it may be sent again."""
        if self._case is None:
            raise InputError("call reset to start an episode, and then step in the same session")
        replies = [*self._replies, action.reply]
        seen = WorldObservation(**self._sessions.shown(self._case, replies), reward=0.0)
        if seen.done:
            seen.reward, seen.components = self._sessions.score(self._case, replies)
            self._case = None
        self._replies = replies
        return seen

    @property
    def state(self) -> env_server.State:
        return env_server.State(step_count=len(self._replies), **self._named)

    def get_metadata(self) -> EnvironmentMetadata:
        description = "Build and edit 3D worlds with tool calls, from a map and rendered views."
        return EnvironmentMetadata(name=NAME, description=description, version=version("vwjax"))

    def list_splits(self) -> list[JsonObject]:
        kinds = {"sft": "train", "rl": "train", "val": "validation"}
        return [{"name": s, "type": kinds.get(s, "test")} for s in self._sessions.source.splits]

    def num_tasks(self, split: str) -> int:
        return self._sessions.size(split) or _ENDLESS

    def get_task(self, split: str, index: int) -> JsonObject:
        """Returns the arguments of `reset` that start a task."""
        return {"split": split, "index": range(self.num_tasks(split))[index]}

    def get_task_range(
        self, split: str, start: int | None = None, stop: int | None = None
    ) -> list[JsonObject]:
        if len(indices := range(self.num_tasks(split))[start:stop]) > _MOST_LISTED:
            raise InputError(f"start and stop: the limit is {_MOST_LISTED:,} tasks a request")
        return [{"split": split, "index": index} for index in indices]

    def list_tasks(self, split: str) -> list[JsonObject]:
        return self.get_task_range(split, 0, _MOST_LISTED)


def make_app(served: Served) -> FastAPI:
    # OpenEnv's own app has pages of docs that load scripts from elsewhere.
    app = FastAPI(title=NAME, version="1.0.0", docs_url=None, redoc_url=None)
    limits = env_server.ConcurrencyConfig(
        max_concurrent_envs=MOST_SESSIONS, session_timeout=_IDLE_S
    )
    env_server.HTTPEnvServer(
        partial(WorldEnvironment, Sessions(served, png_in_base64)),
        WorldAction,
        WorldObservation,
        concurrency_config=limits,
        env_name=NAME,
    ).register_routes(app)
    app.add_exception_handler(InputError, _refused)
    return app


def _refused(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)
