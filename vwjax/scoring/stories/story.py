"""Writes an episode's story: `episode.json`, and its pictures in `strips/`."""

import hashlib
import json
import shutil
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from PIL import Image
from pydantic import BaseModel

from vwjax.agent.episode import Episode
from vwjax.agent.policies.hosted import tokens_used
from vwjax.agent.transcript import call_counts, turns_of
from vwjax.scoring.faults import describe_faults
from vwjax.scoring.stories import pictures
from vwjax.scoring.stories.findings import Finding, findings_of
from vwjax.utils.files import JsonObject, write_json

STORY, PICTURES = "episode.json", "strips"
_QUALITY, _COMPRESSION = 72, 4

# Every story has close-ups. The others add each turn's views, and then either the policy's own
# pixels or large views to rate.
Detail = Literal["close-ups", "turns", "as seen", "to rate"]


class StoredTurn(BaseModel):
    seen: str
    thought: str
    said: str
    calls: list[str]
    results: list[str] = []
    written: str | None = None  # the whole reply, if a call in it is malformed


class TrainingRewards(BaseModel):
    """The rewards and advantages that training gave a rollout. An unknown reward is None."""

    verifier_reward: float | None
    reward: float | None
    components: dict[str, float | None]
    advantages: list[float]  # one, or one for each turn
    factors: dict[str, float] = {}  # by setting, each penalty or discount that it met


class Story(BaseModel):
    """The record of an episode that pages show."""

    version: Literal[1] = 1
    fingerprint: str  # by which ratings find it, without naming its policy
    request: str
    turns: list[StoredTurn]
    worlds: int
    ids: list[list[int]] = []  # for each world, of its map's elements in order
    is_verified: bool | None = None  # whether criteria score it
    focus: list[list[float]] | None = None  # the box that its cameras frame, if not its objects'
    faults: dict[str, list[JsonObject]]
    tokens: dict[str, int]
    findings: list[Finding] = []
    close_ups: list[str] = []  # what each is of
    system_prompt: str = ""
    reward: float | None = None  # from its criteria or constraints
    ratings: JsonObject | None = None  # the judge's, in training; an evaluation's are in its result
    payment: TrainingRewards | None = None


def write_story(
    folder: Path,
    episode: Episode,
    detail: Detail,
    policy: str = "",
    payment: TrainingRewards | None = None,
) -> None:
    """Writes an episode's story. The pictures go first, so that a folder with `episode.json` is
    whole."""
    drawn = [pictures.close_ups(episode), pictures.observed_pictures(episode, detail == "as seen")]
    drawn += [pictures.request_pictures(episode)]
    drawn += [pictures.turn_strips(episode)] * (detail != "close-ups")
    drawn += [pictures.large_strips(episode)] * (detail == "to rate")
    shutil.rmtree(folder / PICTURES, ignore_errors=True)  # an older story's outlines would show
    (folder / PICTURES).mkdir(parents=True)
    for name, pixels in (each for named in drawn for each in named):
        suffix = "png" if name.startswith("seen") or pixels.shape[-1] == 4 else "jpg"
        path = folder / PICTURES / f"{name}.{suffix}"
        Image.fromarray(pixels).save(path, quality=_QUALITY, compress_level=_COMPRESSION)

    case, texts = episode.case, [reply.text for reply in episode.replies]
    identity = json.dumps([policy, folder.name, case.request, texts])
    assert episode.verdict is not None
    story = Story(
        fingerprint=hashlib.sha256(identity.encode()).hexdigest()[:16],
        request=case.request,
        turns=_turns(episode),
        worlds=len(episode.worlds),
        ids=[list(episode.elements(turn)) for turn in range(len(episode.worlds))],
        is_verified=case.route == "verified",
        focus=None if case.focus is None else case.focus.tolist(),
        faults=describe_faults(
            case, episode.worlds[0], episode.worlds[-1], episode.verdict, episode.settings.rule_set
        ),
        tokens=tokens_used([*episode.replies, *episode.critiques]),
        findings=findings_of(episode),
        close_ups=[name for name, _ in pictures.changed_places(episode)],
        system_prompt=episode.system_prompt,
        reward=episode.reward if case.route == "verified" or episode.constraints else None,
        ratings=episode.ratings,
        payment=payment,
    )
    write_json(folder / STORY, story.model_dump())


def picture_layers(folder: Path, with_faults: bool) -> dict[str, list[Path]]:
    """Returns each of a story's pictures by name, followed by the outlines that lie over it.

    A story may instead have its outlines in the picture itself, and its faults in a copy whose name
    ends in `-marked`.
    """
    files = {path.stem: path for path in sorted((folder / PICTURES).glob("*"))}

    def layers(name: str) -> list[Path]:
        base = f"{name}-marked" if with_faults and f"{name}-marked" in files else name
        names = [base, name + pictures.OUTLINES] + [name + pictures.FAULTS] * with_faults
        return [files[each] for each in names if each in files]

    return {name: layers(name) for name in files}


def _turns(episode: Episode) -> list[StoredTurn]:
    parts = (episode.observations, episode.replies, turns_of(episode), episode.results)
    return [
        StoredTurn(
            seen=seen.text,
            thought=turn.thought,
            said=turn.said,
            calls=turn.calls,
            results=results or [],
            written=reply.text if call_counts(reply.text, episode.settings)[1] else None,
        )
        for seen, reply, turn, results in zip_longest(*parts)
    ]
