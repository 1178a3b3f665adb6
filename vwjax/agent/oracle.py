"""The policy that reads a case's solution."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.agent.calls import DONE, format_call
from vwjax.agent.episode import Episode, Reply
from vwjax.agent.layout_tools import Place
from vwjax.agent.released.calls import calls_between
from vwjax.data import maps
from vwjax.data.case import Case, Step

Elements = dict[int, maps.Element]  # by instance id; added ones count down from -1

_NUMBERS = {"add": "x y z", "delete": "", "rotate": "degrees", "translate": "dx dy dz"}


class OraclePolicy:
    """Retrieves what it has to, makes every edit in as few turns as it may, looks, and stops.
    With `done_tag` it does not look."""

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        return [Reply(_next_reply(each)) for each in episodes]


def _next_reply(episode: Episode) -> str:
    case, is_paper = episode.case, episode.settings.dialect == "paper"
    searches = list(dict.fromkeys(step.search for step in case.solution if step.search))
    if searches and not episode.replies:
        tool, key = ("asset_retrieve", "query") if is_paper else ("retrieve_assets", "entity_name")
        calls = "".join(format_call(tool, {key: search}) for search in searches)
        return f"<think> find {', '.join(searches)}</think>{calls}"
    turns = _in_turns(episode)[len(episode.replies) - bool(searches) :]
    if not turns:
        return case.closing or "Done."
    text = edits_text(episode, [_with_retrieved_asset(step, episode) for step in turns[0]])
    if episode.settings.done_tag and len(turns) == 1:
        return text + (case.closing or "") + DONE
    return text


def _in_turns(episode: Episode) -> list[list[Step]]:
    case, settings = episode.case, episode.settings
    if settings.dialect == "vwe" or case.route != "verified":
        return [list(case.solution)]
    turns: list[list[Step]] = [[]]
    for step in case.solution:
        if Place.name not in settings.tools:
            step = replace(step, relation=None)
        elif step.waits:  # the tool leaves nothing to mend
            continue
        if step.waits or len(turns[-1]) == settings.max_calls:
            turns.append([])
        turns[-1].append(step)
    return turns


def edits_text(episode: Episode, steps: Sequence[Step]) -> str:
    """A reply, in the episode's dialect, that makes these edits to its initial world."""
    write = solution_text if episode.settings.dialect == "paper" else _released_text
    return write(episode.case, steps)


def _with_retrieved_asset(step: Step, episode: Episode) -> Step:
    """The best hit that is what was asked for. The planned asset is one such, if none was found."""
    if not step.search:
        return step
    library, chosen = episode.case.library, step.asset_id or ""
    for hit in (
        hit for each in episode.retrievals if each.query == step.search for hit in each.hits
    ):
        card = library.cards[library.index_of_id[hit.asset.id]]
        if step.search in (card.entity, f"{card.colour} {card.entity}"):
            chosen = hit.asset.id
            break
    name = library.assets[index := library.index_of_id[chosen]].name
    return replace(step, name=name if library.index_of_name[name] == index else chosen)


def solution_text(case: Case, steps: Sequence[Step] | None = None) -> str:
    steps = case.solution if steps is None else steps
    return _thoughts(case, steps) + "".join(map(_call, steps))


def _thoughts(case: Case, steps: Sequence[Step]) -> str:
    """Restates the request in its own words, with the name just before its id, as in the map.

    A small model can learn each of these words by copying, and then the call from them.
    """
    if not steps:
        raise ValueError(f"case {case.id} has no known solution")
    return f"<think>{';'.join(f' {_thought(case, step)}' for step in steps)}</think>"


def _thought(case: Case, step: Step) -> str:
    manner = step.manner
    if step.relation:
        world: Any = case.world
        way, anchor = step.relation.rsplit(maxsplit=1)
        name = case.catalog.name(int(world.name[world.instance_id == int(anchor)][0]))
        manner = f"{way} {name} {anchor}"
    words = (step.kind, step.name, step.instance_id, manner)
    return step.thought or " ".join(str(word) for word in words if word is not None)


def _call(step: Step) -> str:
    if step.relation:
        return format_call(Place.name, {"asset": step.name, "relation": step.relation})
    subject: dict[str, Any] = (
        {"asset": step.name} if step.kind == "add" else {"id": step.instance_id}
    )
    numbers = dict(zip(_NUMBERS[step.kind].split(), step.vector, strict=False))
    return format_call(f"asset_{step.kind}", subject | numbers)


def _released_text(case: Case, steps: Sequence[Step]) -> str:
    nameless = [replace(step, instance_id=None) for step in steps]
    return _thoughts(case, nameless) + released_calls(*elements_around(case, steps))


def released_calls(before: Elements, after: Elements) -> str:
    calls = calls_between(before, after)
    return "".join(format_call(each["name"], each["arguments"]) for each in calls)


def elements_around(case: Case, steps: Sequence[Step]) -> tuple[Elements, Elements]:
    """Those of the initial map, and what the steps make of them."""
    world: Any = case.world
    ids = world.instance_id.tolist()
    before = {
        number: element
        for number, (_, element) in zip(ids, maps.elements(case.source), strict=True)
    }
    after = copy.deepcopy(before)
    for count, step in enumerate(steps):
        vector, number = [*step.vector, 0, 0, 0][:3], step.instance_id or 0
        if step.kind == "add" and (wanted := case.catalog.wanted(step.name)):
            name, offer = wanted
            extend = np.divide(offer.size, case.extend_scale).round(4).tolist()
            after[-1 - count] = {
                "name": name,
                "type_id": offer.asset_id,
                "pos": vector,
                "Extend": extend,
            }
        elif step.kind == "delete":
            del after[number]
        elif step.kind == "translate":
            after[number]["pos"] = (
                np.add(maps.unwrapped(after[number]["pos"]), vector).round(4).tolist()
            )
        elif step.kind == "rotate":
            *tilt, yaw = world.rotation[ids.index(number)].tolist()
            after[number]["rotate"] = [*tilt, round(yaw + vector[0], 4) % 360]
    return before, after
