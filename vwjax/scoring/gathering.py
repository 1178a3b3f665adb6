"""Gathers what the judge is told of an episode."""

from dataclasses import replace

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.observers import views_at
from vwjax.agent.transcript import turns_of
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.render.look import Look
from vwjax.scoring.judge.evidence import Evidence
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.sim.world import World
from vwjax.utils.files import JsonObject
from vwjax.verifier.verdict import Height, Verdict

# The released judge's limits on what it reads.
_TEXT_HEAD, _TEXT_TAIL, _ARGUMENTS, _CANDIDATES, _CAPTION = 1000, 500, 600, 5, 120
_NAME = 100


def evidence_of(
    episode: Episode, final: World, verdict: Verdict, settings: JudgeSettings
) -> Evidence:
    """Gathers the evidence. `final` is the episode's last world, and `verdict` refers to its
    slots."""
    case, turns = episode.case, turns_of(episode)
    shown = {"width": settings.width, "height": settings.height, "look": Look()}
    enlarged = replace(episode, settings=episode.settings.model_copy(update=shown))
    builds, last = case.route == "generate", views_at(enlarged, len(episode.worlds) - 1)
    added = _assets_added(episode)
    info = case.source.get(maps.MAP_INFO)
    ground = info.get("ground") if isinstance(info, dict) else None
    rubric = case.query.get("rubric")
    return Evidence(
        builds=builds,
        theme=str(case.query.get("theme") or ""),
        request=case.request,
        rubric=list(map(str, rubric)) if isinstance(rubric, list) else [],
        terrain=str(
            case.query.get("terrain_hint") or ground or case.query.get("terrain_type") or ""
        ),
        offered=list(case.catalog.whitelist),
        initial=_objects(case, case.world, np.asarray(case.world.active)),
        final=_objects(case, final, np.asarray(final.active)),
        heights={
            kind.name.lower(): _objects(case, final, np.asarray(verdict.height == kind))
            for kind in Height
            if kind not in (Height.UNLISTED, Height.GROUND) and np.any(verdict.height == kind)
        },
        initial_views=last[:0] if builds else views_at(enlarged, 0),
        final_views=last,
        turns=[
            {
                "text": _shortened(f"{turn.thought}\n{turn.said}".strip()),
                "calls": [call[:_ARGUMENTS] for call in turn.calls],
            }
            for turn in turns
        ],
        final_reply=_shortened(turns[-1].said),
        used_tools=any(turn.made for turn in turns),
        retrievals=[_search(episode, number, added) for number in range(len(episode.retrievals))],
        added=[f"{asset_id} {name}" for asset_id, name in added.items()],
    )


def _shortened(text: str) -> str:
    is_short = len(text) <= _TEXT_HEAD + _TEXT_TAIL
    return text if is_short else f"{text[:_TEXT_HEAD]} [...] {text[-_TEXT_TAIL:]}"


def _objects(case: Case, world: World, chosen: np.ndarray) -> list[JsonObject]:
    """Describes the chosen objects with their true sizes. If a name is not its asset's own, both
    are given."""
    listed, assets = [], case.library.assets
    for slot in sorted(np.flatnonzero(chosen), key=lambda slot: world.order[slot]):
        name, number = case.catalog.name(int(world.name[slot]))[:_NAME], world.asset[slot]
        described: JsonObject = {"name": name}
        if 0 <= number < len(assets) and assets[number].name != name:
            described["asset"] = assets[number].name
        keys = ("scattered_from", "over") if world.scatter[slot] else ("position", "size")
        for key, field in zip(keys, (world.position, world.size), strict=True):
            described[key] = field[slot].astype(float).round(2).tolist()
        listed.append(described | {"yaw": round(float(world.rotation[slot, 2]), 1)})
    return listed


def _assets_added(episode: Episode) -> dict[str, str]:
    """Returns the name under which each asset appeared in any turn, by the asset's id."""
    catalog, added = episode.case.catalog, {}
    for world in episode.worlds[1:]:
        active = np.asarray(world.active & (world.asset >= 0))
        for name, asset in zip(
            world.name[active].tolist(), world.asset[active].tolist(), strict=True
        ):
            added[catalog.asset_id(asset)[:_NAME]] = catalog.name(name)[:_NAME]
    return added


def _search(episode: Episode, number: int, added: dict[str, str]) -> JsonObject:
    retrieval, library = episode.retrievals[number], episode.case.library
    candidates = []
    for hit in retrieval.hits[:_CANDIDATES]:
        card = library.cards[library.index_of_id[hit.asset.id]]
        named = {"id": hit.asset.id, "name": hit.asset.name, "score": round(hit.score, 2)}
        looks = {"description": card.caption[:_CAPTION], "colour": card.colour}
        candidates.append(named | looks | {"used": hit.asset.id in added})
    return {"query": retrieval.query[:_ARGUMENTS], "candidates": candidates}
