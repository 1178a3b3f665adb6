"""How far the verifier agrees with people's ratings, or with another judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from vwjax.evaluation.folder import Finished
from vwjax.reports.evaluations import labels_of
from vwjax.scoring.judge.ratings import PASS_MARK
from vwjax.scoring.result import Result
from vwjax.scoring.statistics import cohens_kappa, spearmans_rho
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.records import read_model

Verdicts = dict[str, bool]  # by aspect, for those that were assessed
ASPECTS = ("overall", "feasibility", "ecology", "intent")


class Rating(BaseModel):
    model_config = ConfigDict(extra="forbid")

    feasibility: bool
    ecology: bool
    intent: int = Field(ge=1, le=5)
    reply_quality: int = Field(ge=1, le=5)
    hallucination: bool

    def verdicts(self) -> Verdicts:
        found = {
            "feasibility": self.feasibility,
            "ecology": self.ecology,
            "intent": self.intent >= PASS_MARK,
        }
        return found | {"overall": all(found.values()) and not self.hallucination}


class RatingsFile(BaseModel):
    version: Literal[1]
    ratings: dict[str, Rating]  # by episode
    rater: str = ""
    rater_id: str = ""  # which the page makes, and which stays when the name is changed
    unfinished: dict[str, dict[str, bool | int]] = {}  # episodes with some questions unanswered


@dataclass(frozen=True)
class _Pair:
    by_system: dict[str, Verdicts]  # the verifier's, in each evaluation that has this episode
    other: Verdicts
    rating: Rating | None = None

    @property
    def verifier(self) -> Verdicts:
        """The verdicts on which all of those evaluations agree."""
        first, *rest = self.by_system.values()
        return {key: each for key, each in first.items() if all(r.get(key) == each for r in rest)}


def with_people(runs: Sequence[Finished], files: Sequence[Path]) -> JsonObject:
    """Compares the verifier with people's ratings. Two people who rate one episode make two pairs.
    Where several files are one rater's, the last one's rating of an episode stands."""
    known, begun = _verdicts(runs), set()
    saves = [read_model(path, RatingsFile) for path in files]
    names = {each.rater_id: each.rater for each in saves if each.rater_id and each.rater}
    ratings: dict[tuple[str, str], Rating] = {}  # by rater and episode
    for saved in saves:
        rater = names.get(saved.rater_id) or saved.rater or saved.rater_id
        ratings |= {(rater, key): rating for key, rating in saved.ratings.items()}
        begun |= {(rater, key) for key in saved.unfinished if key in known}
    pairs = [_Pair(known[key], r.verdicts(), r) for (_, key), r in ratings.items() if key in known]
    left_out = {"unmatched": len(ratings) - len(pairs), "unfinished": len(begun - ratings.keys())}
    if not pairs:
        raise InputError("none of the rated episodes is in these folders")
    systems = {name: _human(own) for name, own in _by_system(pairs).items()}
    return {**_human(pairs), **left_out, **_agreement(pairs, systems)}


def between_judges(runs: Sequence[Finished], others: Sequence[Finished]) -> JsonObject:
    """Compares two judges on the episodes that both judged. The kernels always agree with
    themselves, so other episodes are left out."""
    ours, theirs = _verdicts(runs, judged_only=True), _verdicts(others, judged_only=True)
    pairs = [_Pair(ours[key], _Pair(theirs[key], {}).verifier) for key in ours if key in theirs]
    if not pairs:
        raise InputError(
            "no episode was judged on both sides; evaluate a copy with the other --judge"
        )
    return {"episodes": len(pairs), **_agreement(pairs, {name: {} for name in _by_system(pairs)})}


def _verdicts(
    runs: Sequence[Finished], judged_only: bool = False
) -> dict[str, dict[str, Verdicts]]:
    """Returns the verifier's verdicts, by each episode's fingerprint and then by system."""
    found: dict[str, dict[str, Verdicts]] = {}
    for run, label in labels_of(runs).items():
        for result, story, _ in run.stories():
            if story and (result.ratings or not judged_only):
                verdicts = _of_result(result, run.summary["rules"])
                found.setdefault(story.fingerprint, {})[label] = verdicts
    return found


def _by_system(pairs: list[_Pair]) -> dict[str, list[_Pair]]:
    return {
        name: [
            replace(p, by_system={name: p.by_system[name]}) for p in pairs if name in p.by_system
        ]
        for name in sorted({name for pair in pairs for name in pair.by_system})
    }


def _of_result(result: Result, rules: str) -> Verdicts:
    score, passed = result.score(rules), result.capabilities
    found = {} if score is None else {"overall": score == 1}
    for aspect, parts in (
        ("feasibility", ("collision", "height")),
        ("ecology", ("ecology",)),
        ("intent", ("understanding", "reasoning")),
    ):
        if all(part in passed for part in parts):
            found[aspect] = all(passed[part] for part in parts)
    return found


def _human(pairs: list[_Pair]) -> JsonObject:
    ratings = [pair.rating for pair in pairs if pair.rating]
    return {
        "ratings": len(ratings),
        "human_pass_at_1": fmean(pair.other["overall"] for pair in pairs),
        "hallucination_rate": fmean(rating.hallucination for rating in ratings),
        "reply_quality": fmean(rating.reply_quality for rating in ratings),
    }


def _agreement(pairs: list[_Pair], systems: dict[str, JsonObject]) -> JsonObject:
    def sides(chosen: list[_Pair], aspect: str) -> tuple[list[bool], list[bool]]:
        both = [pair for pair in chosen if aspect in pair.verifier and aspect in pair.other]
        return [pair.verifier[aspect] for pair in both], [pair.other[aspect] for pair in both]

    aspects = {}
    for aspect in ASPECTS:
        first, second = sides(pairs, aspect)
        raw = fmean(a == b for a, b in zip(first, second, strict=True)) if first else None
        aspects[aspect] = {
            "pairs": len(first),
            "raw": raw,
            "kappa": cohens_kappa(first, second) if first else None,
        }
    rates = []
    for name, own in _by_system(pairs).items():
        system, (first, second) = systems[name], sides(own, "overall")
        system["paired_pass_rates"] = [fmean(first), fmean(second)] if first else None
        rates += [system["paired_pass_rates"]] if first else []
    rho = spearmans_rho([each[0] for each in rates], [each[1] for each in rates])
    return {"agreement": aspects, "systems": systems, "spearman_rho": rho}
