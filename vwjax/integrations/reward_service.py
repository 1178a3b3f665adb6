"""`vwjax serve`: batched scoring, observing and rendering over HTTP."""

import base64
import json
import threading
from dataclasses import replace
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from vwjax.agent.settings import EpisodeSettings, Views
from vwjax.agent.views import draw_views
from vwjax.clients.chat import jpeg
from vwjax.data import maps
from vwjax.data.library import Library
from vwjax.integrations.coalescing import Coalescer
from vwjax.integrations.observing import next_observations, png_in_base64
from vwjax.integrations.rewarding import id_of, reward_records, sent_case, sent_record
from vwjax.render.cameras import only_views
from vwjax.render.draw import MAX_SIDE
from vwjax.scoring.judge.judging import Judge
from vwjax.utils.errors import InputError, ServiceError, located
from vwjax.utils.files import JsonObject
from vwjax.verifier.rules import RULE_SETS, RulesName

MAX_CASES = 4096
MAX_PIXELS = 2**28  # in all the pictures of a request


class CaseIn(BaseModel):
    """A line of `vwjax score`. One that is wrong gets an `error`, and the rest are answered."""

    id: str | int | None = Field(default=None, description="Given back. By default, its index")
    query: JsonObject | None = Field(default=None, description="A case's query.json")
    route: Literal["refine", "generate"] | None = Field(default=None, description="With no query")
    init_map: JsonObject | None = None
    component_info: JsonObject | None = None
    instance_ids: list[int] | None = Field(default=None, description="By default 1, 2, 3, ...")
    camera_params: JsonObject | None = Field(default=None, description="For /render")
    scatter_cache: JsonObject | None = Field(default=None, description="For /render")
    final_map: JsonObject | None = None
    replies: list[str] | None = Field(default=None, description="To play, in place of a final_map")
    response: str | None = Field(default=None, description="A whole episode's text, likewise")
    extra_info: JsonObject | str | None = Field(
        default=None, description="Of a released RL row, in place of a query and a map"
    )


class _Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")
    cases: list[SkipValidation[CaseIn]] = Field(max_length=MAX_CASES)


class ScoreIn(_Batch):
    rules: RulesName | None = Field(default=None, description="By default, the server's")


class RenderIn(_Batch):
    width: int = Field(default=1280, ge=1, le=MAX_SIDE)
    height: int = Field(default=720, ge=1, le=MAX_SIDE)
    views: Views = Field(default=EpisodeSettings().views, min_length=1)
    format: Literal["jpeg", "png"] = "jpeg"


class Score(BaseModel):
    """One case's reward. It also has the keys of `vwjax score --json`, and a judge's `ratings`."""

    model_config = ConfigDict(extra="allow")
    id: Any
    reward: float | None = Field(description="Null, and never 0, where it could not be scored")
    error: str | None = None
    retry: bool = Field(default=False, description="The judge gave no answer, and later it may")


class Pictures(BaseModel):
    id: Any
    images: dict[str, str] | None = Field(default=None, description="Base64, by view")
    error: str | None = None


class Seen(BaseModel):
    """What the policy is shown after a case's `replies`: text, images, and more text."""

    id: Any
    done: bool | None = Field(default=None, description="If true, the episode has ended")
    text: str | None = None
    images: list[str] | None = Field(default=None, description="PNG in base64")
    text_after: str | None = None
    system_prompt: str | None = Field(default=None, description="With the first observation")
    tools: list[JsonObject] | None = Field(default=None, description="With the first observation")
    error: str | None = None


class ObserveOut(BaseModel):
    results: list[Seen]


class ScoreOut(BaseModel):
    results: list[Score]


class RenderOut(BaseModel):
    results: list[Pictures]


class Problem(BaseModel):
    detail: str


class _AsciiJson(JSONResponse):
    def render(self, content: object) -> bytes:
        return json.dumps(content).encode()  # a request may hold lone surrogates


def make_app(library: Library, settings: EpisodeSettings, judge: Judge | None) -> FastAPI:
    problems: Any = {status: {"model": Problem} for status in (400, 401, 403, 413, 422, 503)}
    bearer = HTTPBearer(auto_error=False, description="VWJAX_TOKEN, if the server has one")
    app = FastAPI(
        title="vwjax reward service",
        version=version("vwjax"),
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        responses=problems,
        dependencies=[Depends(bearer)],  # it only describes what `servers.Guarded` enforces
    )
    one_at_a_time = threading.Lock()

    def scorer(rules: str) -> Coalescer:
        own = settings.model_copy(update={"rules": rules})
        return Coalescer(
            lambda cases: reward_records(cases, library, own, judge), one_at_a_time, reward=None
        )

    scorers = {rules: scorer(rules) for rules in RULE_SETS}
    observer = Coalescer(
        lambda cases: next_observations(cases, library, settings, png_in_base64), one_at_a_time
    )

    @app.get("/health")
    async def health() -> dict[str, str | bool]:
        return {"status": "ok", "judge": judge is not None}

    @app.post("/score", response_model=ScoreOut)
    def score(asked: ScoreIn) -> Any:
        """Scores each case's `final_map`, or the world that its `replies` make."""
        return _answered(scorers[asked.rules or settings.rules], asked.cases)

    @app.post("/observe", response_model=ObserveOut)
    def observe(asked: _Batch) -> Any:
        """Plays each case's `replies`, and gives the observation that follows them."""
        _check_pixels(len(asked.cases) * len(settings.views) * settings.width * settings.height)
        return _answered(observer, asked.cases)

    @app.post("/render", response_model=RenderOut)
    def render(asked: RenderIn) -> Any:
        """Draws each case's `final_map`, or else its `init_map`."""
        _check_pixels(len(asked.cases) * len(asked.views) * asked.width * asked.height)
        shown = settings.model_copy(update=asked.model_dump(include={"width", "height", "views"}))
        with one_at_a_time:
            drawn = [
                _pictures(*each, library, shown, asked.format) for each in enumerate(asked.cases)
            ]
        return _AsciiJson({"results": drawn})

    for kind in (RequestValidationError, InputError, ServiceError):
        app.add_exception_handler(kind, _problem)
    return app


def _answered(serve: Coalescer, cases: list[Any]) -> JSONResponse:
    answers = enumerate(zip(cases, serve(cases), strict=True))
    return _AsciiJson({"results": [each | {"id": id_of(case, n)} for n, (case, each) in answers]})


def _check_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise InputError(f"cases: the limit is {MAX_PIXELS:,} pixels a request")


def _problem(_: Request, error: Exception) -> JSONResponse:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return _AsciiJson({"detail": detail}, 503 if isinstance(error, ServiceError) else 422)


def _pictures(
    index: int, record: Any, library: Library, settings: EpisodeSettings, kind: str
) -> JsonObject:
    case_id = id_of(record, index)
    try:
        case = sent_case(record, case_id, library)
        # As in an episode, the cameras are the initial world's, if it has anything to frame.
        cameras = case.cameras(settings.size) if case.world.capacity else None
        if (final := sent_record(record).final_map) is not None:
            with located("final_map"):
                world = maps.read_world(final, case.catalog, case.extend_scale)
            case = replace(case, source=final, world=world)
        cameras = only_views(cameras or case.cameras(settings.size), settings.views)
        views = draw_views(case, case.world, cameras, settings)
    except InputError as error:
        return {"id": case_id, "error": str(error)}
    encoded = (_encoded(view, kind) for view in views)
    return {"id": case_id, "images": dict(zip(settings.views, encoded, strict=True))}


def _encoded(view: np.ndarray, kind: str) -> str:
    return base64.b64encode(jpeg(view)).decode() if kind == "jpeg" else png_in_base64(view)
