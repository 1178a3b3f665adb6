"""Says in words what each constraint of an open-ended request asked for, and what happened."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.observations import number_text
from vwjax.data.case import Case
from vwjax.data.places import needs_in_words
from vwjax.data.writing.words import listed
from vwjax.scoring.blame import blamed_objects, in_words
from vwjax.scoring.changes import Changes
from vwjax.scoring.stories.goals import goal_lines
from vwjax.scoring.stories.reconstruction import match_lines
from vwjax.utils.files import JsonObject

Line = tuple[str, bool]  # its text, and whether it earned full marks

_PLACE_WORDS = {
    "parts": "It has enough of its defining parts",
    "native": "What fills the view belongs there",
    "distinct": "It would not do as well for many other themes",
    "varied": "It has several kinds of thing, and none in absurd numbers",
    "used": "The land is used, with room to walk",
    "sound": "Things stand upright and apart, at their true size",
    "afloat": "Boats and piers are on water",
    "clear": "Paths and water are clear",
    "facing": "Doors open onto ground that can be walked to",
    "paths": "Paths join up and lead somewhere",
    "orderly": "What is built is lined up or turned toward something",
    "mixed": "Things are mixed, and not in a grid or sorted by kind",
}


def constraint_lines(episode: Episode) -> Iterator[Line]:
    case, verdict = episode.case, episode.constraints
    assert verdict is not None
    blamed = blamed_objects(case, episode.worlds[-1], verdict)
    for index, written in enumerate(case.query["constraints"]):
        score = float(verdict.scores[index])
        if written["type"] == "place":
            yield from _of_place(case, verdict.aspects, blamed)
        elif written["type"] == "match":
            yield from match_lines(episode)
        elif written["type"] == "goal":
            yield from goal_lines(episode)
        elif written["type"] == "untouched":
            yield _of_scope(case, Changes.of(episode), written, score, blamed)
        else:
            said = f"{_constraint_words(written)}: found {verdict.found[index]}"
            is_broken = verdict.met_at_start[index] and score == 0
            said += f", which scores {_mark(score)}" * (0 < score < 1)
            yield said + ", which makes the constraints' score 0" * bool(is_broken), score == 1
    if "misplaced" in blamed:
        said = "Worth little, for being on a path, in water, perched, tipped over or resized"
        yield f"{said}: {in_words(blamed['misplaced'])}", False


def _mark(score: float) -> str:
    """Formats a check's score. A score that is short of 1 is never rounded up to it."""
    return f"{number_text(score if score == 1 else min(score, 0.99))} of 1"


def _of_place(case: Case, aspects: dict[str, Any], blamed: JsonObject) -> Iterator[Line]:
    assert case.place is not None
    for name, score in aspects.items():
        said = f"{_PLACE_WORDS[name]}: {_mark(float(score))}"
        side = float(np.sqrt(case.world.bounds[1, :2].prod()))
        if name == "parts" and score < 1 and np.isfinite(side):
            said += f". It needs {listed(needs_in_words(case.place, side, case.library))}"
        yield said + (f". At fault: {in_words(blamed[name])}" if name in blamed else ""), score == 1


def _of_scope(
    case: Case, changes: Changes, written: JsonObject, score: float, blamed: JsonObject
) -> Line:
    spared = written.get("except") or ()
    asked = f"Asked to change nothing else{f' but any {listed(spared)}' if spared else ''}"
    before, cards = changes.before, case.library.cards
    bystanders = [
        {"name": case.catalog.name(int(before.name[slot])), "pos": before.position[slot].tolist()}
        for slot in np.flatnonzero(changes.gone)
        if not (0 <= before.asset[slot] < len(cards) and cards[before.asset[slot]].entity in spared)
    ]
    if bystanders and not score:
        return f"{asked}: changed {in_words(bystanders)}, which makes the score 0", False
    if score == 1:
        return f"{asked}: nothing else changed", True
    added = in_words(blamed["stray"]) if "stray" in blamed else "more than a few companions"
    return f"{asked}: added or moved {added}, which scores {_mark(score)}", False


def _constraint_words(written: JsonObject) -> str:
    least, most = written.get("least"), written.get("most")
    least = int(written["type"] != "count") if least is None else least
    if written["type"] == "absent" or most == 0:
        amount = "no"
    elif most is None:
        amount = f"at least {least}"
    else:
        amount = (
            str(most) if least == most else f"{least} to {most}" if least else f"at most {most}"
        )
    words = [amount, written.get("colour"), " or ".join(written["entities"])]
    if written["type"] == "near":
        words.append(f"within {number_text(written['within'])} m of any {written['to']}")
    if written["type"] == "inside":
        first, second = (f"({number_text(x)}, {number_text(y)})" for x, y in written["zone"])
        words.append(f"between {first} and {second}")
    return f"Asked for {' '.join(filter(None, words))}"
