"""The policy that reads a case's solution."""

from collections.abc import Sequence
from dataclasses import replace

from vwjax.agent.calls import DONE
from vwjax.agent.episode import Episode, Reply
from vwjax.agent.layout_tools import Place
from vwjax.data.case import Step


class OraclePolicy:
    """A policy that plays the case's known solution.

    It searches for assets if it has to, makes every edit in as few turns as it may, and stops after
    one more look. With `done_tag` it stops without looking.
    """

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        """Returns the next reply of each episode's solution. It raises `ValueError` for a case that
        has none."""
        return [Reply(_next_reply(each)) for each in episodes]


def _next_reply(episode: Episode) -> str:
    case = episode.case
    searches = list(dict.fromkeys(step.search for step in case.solution if step.search))
    if searches and not episode.replies:
        calls = "".join(map(episode.settings.tool_dialect.search_call, searches))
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
    if settings.tool_dialect.edits_json or case.route != "verified":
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
    """Writes a reply, in the episode's dialect, that makes these edits to its initial world."""
    return episode.settings.tool_dialect.solution_text(episode.case, steps)


def _with_retrieved_asset(step: Step, episode: Episode) -> Step:
    """Uses the best hit that matches the request, or the planned asset if no hit does."""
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
