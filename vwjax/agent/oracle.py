"""The policy that reads a case's solution."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from vwjax.agent.calls import DONE
from vwjax.agent.episode import Episode, Reply
from vwjax.agent.layout_tools import Place
from vwjax.agent.reasoning.reading import with_selectors
from vwjax.agent.reasoning.working import with_working
from vwjax.agent.tool_sets import TOOL_SETS
from vwjax.data.case import Step
from vwjax.data.library import Asset, Library
from vwjax.data.solutions import steps_to_play
from vwjax.data.worlds.plans import LEAST_SHARE


class OraclePolicy:
    """A policy that plays the case's known solution.

    It searches for assets if it has to, makes every edit in as few turns as it may, and stops after
    one more look. It builds a place in stages, with any layout tools that it has. With `done_tag`
    it stops without looking.

    Args:
        worked: Whether its thought shows its work: the candidates, their coordinates, and the
            comparison or the sum. Otherwise the thought only restates each edit.
    """

    def __init__(self, worked: bool = False) -> None:
        self._worked = worked

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        """Returns the next reply of each episode's solution. It raises `ValueError` for a case that
        has none."""
        return [Reply(_next_reply(each, self._worked)) for each in episodes]


def _next_reply(episode: Episode, is_worked: bool) -> str:
    case = episode.case
    searches = list(dict.fromkeys(step.search for step in case.solution if step.search))
    if searches and not episode.replies:
        calls = "".join(map(TOOL_SETS[episode.settings.dialect].search_call, searches))
        return f"<think> find {', '.join(searches)}</think>{calls}"
    turns = _in_turns(episode, bool(searches))[len(episode.replies) - bool(searches) :]
    if not turns:
        return case.closing or "Done."
    steps = with_selectors(case, turns[0]) if episode.settings.selectors else turns[0]
    text = edits_text(episode, with_working(case, steps, episode.settings) if is_worked else steps)
    if episode.settings.done_tag and len(turns) == 1:
        return text + (case.closing or "") + DONE
    return text


def _in_turns(episode: Episode, has_searched: bool) -> list[list[Step]]:
    case, settings = episode.case, episode.settings
    if case.solution and case.solution[0].stage:
        return _by_stage(episode, settings.turns_for(case.query) - has_searched - 1)
    if settings.tool_dialect.edits_json or case.is_judged:
        return [[_with_retrieved_asset(step, episode) for step in case.solution]]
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


def _by_stage(episode: Episode, most_turns: int) -> list[list[Step]]:
    """Divides the solution's steps into turns. Each stage of a plan begins a turn, unless there are
    too few turns for that."""
    settings, calls = episode.settings, list[list[Step]]()
    edits_json = settings.tool_dialect.edits_json
    for step in steps_to_play(episode.case):
        if step.pattern and (edits_json or f"asset_{step.pattern[0]}" not in settings.tools):
            step = replace(step, pattern=None)
        if (
            step.pattern
            and calls
            and (step.pattern, step.name) == (calls[-1][0].pattern, calls[-1][0].name)
        ):
            calls[-1].append(step)
        else:
            calls.append([step])
    calls = [
        [_with_retrieved_asset(each, episode, n) for each in call] for n, call in enumerate(calls)
    ]
    size = len(calls) if edits_json else settings.max_calls

    def in_turns(own: list[list[Step]]) -> list[list[Step]]:
        return [list(chain(*own[start : start + size])) for start in range(0, len(own), size)]

    staged = [
        turn for _, own in groupby(calls, lambda c: c[0].stage) for turn in in_turns(list(own))
    ]
    return staged if len(staged) <= most_turns else in_turns(calls)


def edits_text(episode: Episode, steps: Sequence[Step]) -> str:
    """Writes a reply, in the episode's dialect, that makes these edits to its initial world."""
    return TOOL_SETS[episode.settings.dialect].solution_text(episode.case, steps)


def _with_retrieved_asset(step: Step, episode: Episode, number: int = 0) -> Step:
    """Gives a step an asset from the search's hits, taking those that suit it in turn. If none
    does, a construction keeps its everyday name, and any other case takes the planned asset."""
    if not step.search:
        return step
    library = episode.case.library
    planned = library.assets[library.index_of_id[step.asset_id or ""]]
    hits = (hit for each in episode.retrievals if each.query == step.search for hit in each.hits)
    suited = [hit.asset for hit in hits if _suits(hit.asset, planned, step, library)]
    if step.stage and not suited:
        return step
    chosen = suited[number % len(suited)] if suited else planned
    is_first_of_name = library.assets[library.index_of_name[chosen.name]] is chosen
    return replace(step, name=chosen.name if is_first_of_name else chosen.id)


def _suits(asset: Asset, planned: Asset, step: Step, library: Library) -> bool:
    card, wanted = library.card_of(asset), library.card_of(planned)
    if not step.stage:
        return step.search in (card.entity, f"{card.colour} {card.entity}")
    # A plan has room for its own assets, and counts them by the colours that it names.
    is_like = card.entity == wanted.entity and ("snowy" in asset.name) == ("snowy" in planned.name)
    is_like &= card.colour == wanted.colour or str(wanted.colour) not in step.name
    shares = np.divide(asset.size[:2], np.maximum(planned.size[:2], 1e-6))
    return is_like and bool(((shares >= LEAST_SHARE) & (shares <= 1)).all())
