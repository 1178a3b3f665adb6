"""Tells an agent its task, its limits, and all that will be checked."""

import numpy as np

from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.places import needs_in_words
from vwjax.data.writing import words
from vwjax.data.writing.words import listed
from vwjax.verifier.matching import YAW_TOLERANCE

_EDITING = "Edit the 3D world with the tools, changing only what is asked."
_BUILDING = "Build what is asked in the 3D world, with the tools."
_SOUND = "Nothing that you place may cut into another object, float, or be off the plot."
_REFINING = (
    f"{_SOUND} Keep it off paths and out of water, unless it belongs there. A corner, the middle "
    "of an edge and the centre are each a ninth of the plot, and near is within a few metres."
)
PLACE_RULES = (
    "The place is judged as a visitor would see it. Most of what fills the view should belong to "
    "its theme, in fitting amounts and of several kinds, mixed and not set out in a grid. Use all "
    "of the land; hills, and small or hidden things, do not fill it. Paths should join up, lead "
    "somewhere and be kept clear. Every door should open onto free ground that can be walked to. "
    "Line up what is built, or turn it toward something, and join the pieces of a fence or wall. "
    "Boats and piers go on water, and other things stand upright on land, without cutting into "
    "each other."
)


def is_briefed(case: Case, settings: EpisodeSettings) -> bool:
    return settings.state_limits or case.is_judged


def task_lines(case: Case | None, settings: EpisodeSettings) -> list[str]:
    """Returns the lines of the system prompt that depend on the kind of case."""
    ending = "A reply without a call ends your work."
    if case is None or not is_briefed(case, settings):
        return [f"{_EDITING} {ending}"]
    turns, calls = settings.turns_for(case.query), settings.max_calls
    limits = (
        f"The most replies that you may make is {turns}, and the most calls in each is {calls}."
    )
    if case.route != "generate":
        return [f"{_EDITING} {ending}", limits, _REFINING * case.is_judged]
    return [f"{_BUILDING} {ending}", limits, rules_of(case)]


def rules_of(case: Case) -> str:
    """Says how a construction or a reconstruction is judged."""
    if case.hidden:
        within = float(case.hidden.objects.within[0])
        return (
            f"An object counts if it is of the pictured kind, within {within:g} m and "
            f"{YAW_TOLERANCE:g} degrees. Extra objects cost marks, and so does changing the "
            f"ground. {_SOUND}"
        )
    return PLACE_RULES if case.place else _SOUND


def plot_sentence(case: Case) -> str:
    """Says where the ground is, or nothing if the map has no size."""
    x, y, _ = case.world.bounds[1].tolist()
    return words.plot_sentence(x, y) * bool(np.isfinite([x, y]).all())


def fact_lines(case: Case, settings: EpisodeSettings) -> list[str]:
    """Returns what the first observation says of the plot, beside the request."""
    if not is_briefed(case, settings):
        return []
    plot, side = plot_sentence(case), float(case.world.bounds[1, :2].prod() ** 0.5)
    room = settings.most_objects(case) - int(case.world.active.sum())
    is_said = f"from 0 to {side:g} m" in case.request
    lines = [plot * (not is_said), f"It has room for {room} more objects."]
    if case.place and plot and (needs := needs_in_words(case.place, side, case.library)):
        lines.append(f"It needs at least {listed(needs)}.")
    return [" ".join(filter(None, lines))]
