"""The episode loop as an environment and a dataset for TRL's `GRPOTrainer`."""

import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image

from vwjax.agent.calls import format_call
from vwjax.agent.episode import Observation, Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.toolboxes import check_episode_settings, schema_of, toolbox
from vwjax.agent.tools import Tool
from vwjax.data.case import Case, check_rewardable
from vwjax.utils.extras import require
from vwjax.utils.files import JsonObject
from vwjax.utils.stopwatch import Stopwatch

__all__ = ["dataset", "environment_factory"]

# TRL runs calls one at a time, and keeps its own limit on a rollout's turns.
_A_CALL_A_TURN = {"max_turns": 2**30, "turns_by_tag": ()}
_TYPES = {"integer": int, "number": float, "string": str, "boolean": bool, "array": list}

Content = str | list[JsonObject]


def dataset(cases: Sequence[Case], settings: EpisodeSettings | None = None) -> Any:
    """Returns a `datasets.Dataset` for `train_dataset`, with a row for each case.

    A row has the case's `prompt`, its first views as `images`, and its place in `cases` as `case`.
    The views are drawn when a row is read.

    Args:
        cases: The cases that `environment_factory` is given. Each needs criteria or constraints.
        settings: The settings that it is given.
    """
    settings = settings or EpisodeSettings()

    def rows_of(columns: dict[str, list[int]]) -> JsonObject:
        asked = [cases[number] for number in columns["case"]]
        episodes = EpisodeBatch(asked, settings, Stopwatch()).episodes
        prompts = [
            [
                {"role": "system", "content": each.system_prompt},
                {"role": "user", "content": each.observations[0].text},
            ]
            for each in episodes
        ]
        images = [list(map(Image.fromarray, each.observations[0].views)) for each in episodes]
        return {**columns, "prompt": prompts} | ({"images": images} if settings.views else {})

    check_rewardable(cases)
    table = require("datasets", "trl").Dataset.from_dict({"case": range(len(cases))})
    return table.with_transform(rows_of)


def environment_factory(
    cases: Sequence[Case], settings: EpisodeSettings | None = None
) -> Callable[[], Any]:
    """Returns the `environment_factory` for a `GRPOTrainer` whose rows come from `dataset`.

    Its tools are the episode's, and `look`, which gives the map and views. A call that edits gives
    only its result. The environment gives the reward, so the trainer needs no `reward_funcs`.

    Args:
        cases: The cases to play.
        settings: How episodes are observed and scored. The trainer's `max_tool_calling_iterations`
            takes the place of `max_turns`.
    """
    own = (settings or EpisodeSettings()).model_copy(update=_A_CALL_A_TURN)
    check_episode_settings(own)
    methods = {name: _method_of(tool) for name, tool in toolbox(own).items()}
    return type("World", (_Environment,), methods | {"_cases": cases, "_settings": own})


class _Environment:
    _cases: Sequence[Case]
    _settings: EpisodeSettings

    def reset(self, case: int, **_: object) -> None:
        self._batch = EpisodeBatch(
            [self._cases[case]], self._settings, Stopwatch(), few_shapes=True, draws=False
        )
        self._failure: Exception | None = None

    def get_reward(self) -> float:
        if self._failure:
            raise self._failure
        return self._batch.verify()[0].reward

    def look(self) -> Content:
        """See the map of the world as it now is, and its views."""
        return self._guarded(lambda: _content(self._batch.episodes[0].observations[-1]))

    def _call(self, tool: str, arguments: JsonObject) -> Content:
        results = self._batch.advance({0: Reply(format_call(tool, arguments))})[0]
        text, pictures = "\n".join(results) or "done", self._batch.pictures.get(0, ())
        return _blocks(text, pictures) if pictures else text

    def _guarded(self, job: Callable[[], Content]) -> Content:
        """Runs a job, and remembers any error for `get_reward` to raise. TRL shows an error to the
        model and goes on, so ours would otherwise lower the reward."""
        try:
            return job()
        except Exception as error:
            self._failure = error
            raise


def _content(seen: Observation) -> Content:
    return _blocks(seen.text, views) if len(views := seen.views) else seen.text


def _blocks(text: str, pictures: Any) -> list[JsonObject]:
    shown = [{"type": "image", "image": Image.fromarray(each)} for each in pictures]
    return [{"type": "text", "text": text}, *shown]


def _method_of(tool: type[Tool]) -> Callable[..., Content]:
    """Makes a method from whose signature and docstring transformers reads the tool's schema."""

    def method(self: _Environment, /, **arguments: Any) -> Content:
        return self._guarded(lambda: self._call(tool.name, arguments))

    schema, parameter = schema_of(tool)["function"], inspect.Parameter
    fields, required = schema["parameters"]["properties"], schema["parameters"].get("required", ())
    types = {name: _TYPES.get(field.get("type"), dict) for name, field in fields.items()}
    keywords = [
        parameter(
            name,
            parameter.KEYWORD_ONLY,
            annotation=kind,
            default=parameter.empty if name in required else None,
        )
        for name, kind in types.items()
    ]
    described = (
        f"    {name}: {field.get('description', name)}"
        + (f" (choices: {json.dumps(field['enum'])})" if "enum" in field else "")
        for name, field in fields.items()
    )
    method.__name__, method.__annotations__ = tool.name, types
    method.__doc__ = "\n".join([schema["description"], "", "Args:", *described])
    method.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter("self", parameter.POSITIONAL_ONLY), *keywords]
    )  # type: ignore[attr-defined]
    return method
