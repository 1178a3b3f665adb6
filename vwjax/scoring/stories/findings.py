"""Gathers the lines that explain an episode's score."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from vwjax.agent.episode import Episode
from vwjax.agent.transcript import call_counts
from vwjax.clients.chat import FAULTS
from vwjax.scoring.judge.ratings import PASS_MARK, WORST_PASSING_TIER
from vwjax.scoring.stories.open_ended import constraint_lines
from vwjax.scoring.stories.precise import criterion_lines
from vwjax.utils.files import JsonObject


class Finding(BaseModel):
    text: str
    passed: bool | None = None  # None for a remark that decides nothing


def findings_of(episode: Episode) -> list[Finding]:
    lines = criterion_lines if episode.case.route == "verified" else _of_constraints
    return [
        *(Finding(text=text, passed=bool(passed)) for text, passed in lines(episode)),
        *_of_boxes(episode),
        *_of_replies(episode),
    ]


def _of_boxes(episode: Episode) -> Iterator[Finding]:
    assert episode.verdict is not None
    if episode.settings.rules == "strict" and (count := episode.verdict.judged_as_box.sum()):
        yield Finding(text=f"Objects that have no mesh, and so were judged as boxes: {count}")


def _of_constraints(episode: Episode) -> Iterator[tuple[str, bool]]:
    verdict: Any = episode.constraints
    if verdict is None:
        return
    yield from constraint_lines(episode)
    physics: Any = episode.verdict
    is_sound = physics.collision_pass and physics.height_pass
    if not (is_sound or verdict.reward or episode.case.place or not episode.case.is_judged):
        said = "Something collides, floats or is off the map, which makes the constraints' score 0"
        yield said, False


def _of_replies(episode: Episode) -> Iterator[Finding]:
    for turn, reply in enumerate(episode.replies, start=1):
        calls, malformed = call_counts(reply.text, episode.settings)
        if reply.fault:
            yield Finding(text=f"In turn {turn}, {FAULTS[reply.fault]}")
        if malformed:
            counts = (
                "no valid call" if calls == malformed else f"{malformed} malformed of {calls} calls"
            )
            yield Finding(text=f"The reply in turn {turn} had {counts}")
        elif turn == 1 and not calls:
            yield Finding(text="The first reply had no valid call, so the episode ended there")


def judges_findings(ratings: JsonObject) -> list[Finding]:
    """Returns all that the judge found, each with its notes on that subject."""
    tier = ratings["retrieval_tier"]
    verdicts = {
        "height": ("Heights", ratings["height"]),
        "ecology": ("Ecology", ratings["ecology"]),
        **{
            name: (f"{name.capitalize()}, {ratings[name]} of 5", ratings[name] >= PASS_MARK)
            for name in ("understanding", "reasoning")
        },
        **(
            {"retrieval": (f"Retrieval, worst tier {tier}", tier <= WORST_PASSING_TIER)}
            if tier
            else {}
        ),
    }
    findings = []
    for name, (title, passed) in verdicts.items():
        notes = [n.removeprefix(f"{name}: ") for n in ratings["notes"] if n.startswith(f"{name}:")]
        findings.append(Finding(text=f"{title}: {'; '.join(notes) or 'no fault'}", passed=passed))
    if not ratings["handles_infeasible"]:
        text = "Part of the request cannot be built, and the reply does not say so"
        findings.append(Finding(text=text, passed=False))
    return findings
