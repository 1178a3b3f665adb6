"""Writes an episode as a result folder that the released scorer reads."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from vwjax.agent.episode import Episode, Retrieval
from vwjax.agent.observers import views_at
from vwjax.agent.released.calls import calls_between
from vwjax.agent.released.texts import hit_record, retrievals_text
from vwjax.agent.released.views import as_drawn
from vwjax.agent.transcript import Turn, turns_of
from vwjax.data.case_files import COMPONENTS, FINAL_MAP, write_case, write_library_record
from vwjax.data.datasets.actors import actors_of
from vwjax.data.datasets.parquet import IMAGE_MARK
from vwjax.render.cameras import VIEWS
from vwjax.utils.files import JsonObject, write_bytes, write_json

_JPEG_QUALITY = 95


def write_episode(episode: Episode, folder: str | Path) -> None:
    """Writes a finished episode as a result folder, with its maps, views and trajectory.

    Both `vwjax score` and the released scorer read the folder. Calls in the `paper` dialect are
    written as released calls with the same effect. `final_map.json` is written last, so a folder
    that has it is complete.

    Args:
        episode: An episode from `run_episodes`.
        folder: Where to write it. It is made if it does not exist.
    """
    case, folder = episode.case, Path(folder)
    builds, last = case.route == "generate", len(episode.worlds) - 1
    is_pictured = bool(case.hidden or (case.goal and case.goal.has_pictures))
    write_case(case, folder)
    write_library_record(case, folder, episode.worlds)
    if not builds and COMPONENTS not in case.side_files:
        write_json(folder / COMPONENTS, {})

    def pictures(world: int, inside: str) -> list[str]:
        observed = world < len(episode.observations) and episode.settings.images == len(VIEWS)
        if observed and (world or not is_pictured) and not episode.observations[world].pictures:
            views = episode.observations[world].views
        else:
            views = views_at(episode, world)
        paths = _write_views(views, folder, inside)
        return [paths[VIEWS.index(view)] for view in episode.settings.views] if paths else []

    seen = [[] if builds else pictures(0, "init_image")]
    if is_pictured:
        seen[0] = _write_views(episode.observations[0].views, folder, "request_image")
    for turn in range(1, last + 1):
        seen.append(pictures(turn, f"turn_{turn}/image"))
        _write_turn(episode, turn, folder / f"turn_{turn}")
    pictures(last, "final_image")
    if builds:
        found = (hit_record(h, case.library) for each in episode.retrievals for h in each.hits)
        write_json(folder / "final_component_info.json", dict(map(_component, found)))
    trajectory = {
        "system_instruction": episode.system_prompt,
        "task_setting": "generate" if builds else "refine",
        "conversations": [
            message
            for turn, reply in enumerate(turns_of(episode), start=1)
            for message in (
                _observed(episode, turn, seen[turn - 1]),
                _replied(episode, turn, reply),
            )
        ],
    }
    write_json(folder / "sft_trajectory.json", trajectory)
    write_json(folder / FINAL_MAP, episode.map(last))


def _component(hit: JsonObject) -> tuple[str, JsonObject]:
    described = {"native_bbox_m": hit["native_bbox_m"], "category": hit["category_minor"]}
    return hit["name"], {"typeId": hit["type_id"], **described}


def _write_views(views: np.ndarray, folder: Path, inside: str) -> list[str]:
    names = [f"{inside}/debug_cmd_data_result_{number}.jpg" for number in range(len(views))]
    for name, view in zip(names, views, strict=True):
        Image.fromarray(view).save(jpeg := io.BytesIO(), "jpeg", quality=_JPEG_QUALITY)
        write_bytes(folder / name, jpeg.getvalue())
    return names


def _made_in(episode: Episode, turn: int) -> Sequence[Retrieval]:
    return [each for each in episode.retrievals if each.turn == turn]


def _write_turn(episode: Episode, turn: int, folder: Path) -> None:
    write_json(folder / "map.json", source := episode.map(turn))
    drawn = as_drawn(episode.case, source, None)
    write_json(folder / "pcg_render.json", actors_of(drawn, drawn.world))
    responses = [
        _retrieval_call(each)
        | {
            "response": {
                "entity_name": each.query,
                "results": [hit_record(hit, episode.case.library) for hit in each.hits],
            }
        }
        for each in _made_in(episode, turn)
    ]
    if responses:
        write_json(folder / "retrieve_responses.json", responses)


def _retrieval_call(retrieval: Retrieval) -> JsonObject:
    return {"name": "retrieve_assets", "arguments": {"entity_name": retrieval.query}}


def _observed(episode: Episode, turn: int, images: list[str]) -> JsonObject:
    before, after = episode.observations[turn - 1].round_images()
    content = before + IMAGE_MARK * len(images) + after
    if not episode.settings.tool_dialect.edits_json:  # its own text is not in the released form
        found = retrievals_text(_made_in(episode, turn - 1), episode.case.library)
        content = "\n".join([*found, content])
    return {
        "role": "tool" if turn > 1 else "user",
        "content": content,
        "images": images,
        "turn_n": turn,
    }


def _replied(episode: Episode, turn: int, reply: Turn) -> JsonObject:
    message = {
        "role": "assistant",
        "content": reply.thought,
        "function_calls": None,
        "turn_n": turn,
    }
    if turn >= len(episode.worlds):
        # Construction's judge is given only `content`, and must see what the user was told.
        if episode.case.route == "generate":
            return message | {"content": f"{reply.thought}\n{reply.said}".strip()}
        return message | {"final_content": reply.said}
    if episode.settings.tool_dialect.edits_json:
        calls = [
            {"name": c.name, "arguments": c.model_dump(exclude_unset=True)} for c in reply.made
        ]
    else:
        calls = list(map(_retrieval_call, _made_in(episode, turn)))
        calls += calls_between(episode.elements(turn - 1), episode.elements(turn))
    return message | {"function_calls": calls or None}
