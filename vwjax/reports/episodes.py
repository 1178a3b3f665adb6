"""Prepares a story for `pages/episode.html`, the one view of an episode that every page uses."""

import base64
import functools
import re
from dataclasses import dataclass
from pathlib import Path

from vwjax.scoring.result import Result
from vwjax.scoring.stories.findings import Finding, judges_findings
from vwjax.scoring.stories.story import STORY, Story, picture_layers
from vwjax.utils.files import JsonObject
from vwjax.utils.records import read_model


def data_url(content: bytes, suffix: str) -> str:
    kind = {".png": "png", ".jpg": "jpeg"}[suffix]
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


_FAULTS = {
    "illegally_removed": "Removed or changed unasked",
    "illegally_added": "Added or changed unasked",
    "unsupported": "Unsupported",
    "out_of_bounds": "Off the map",
    "colliding": "Colliding",
}


@dataclass(frozen=True)
class EpisodeView:
    story: Story
    folder: Path
    result: Result | None = None  # an evaluation's; in training the story has its scores
    rules: str = "strict"  # under which the page gives that result
    shows_verdict: bool = True  # its findings and faults, which are under its own rule set

    @classmethod
    def read(cls, folder: Path) -> "EpisodeView":
        return cls(read_model(folder / STORY, Story), folder)

    @property
    def findings(self) -> list[Finding]:
        """The lines that explain the episode's score. A failure that did not lower the score says
        so."""
        story, result = self.story, self.result
        ratings = result.ratings if result else story.ratings
        judged = [
            each.model_copy(update={"text": f"Judge. {each.text}"})
            for each in (judges_findings(ratings) if ratings else [])
        ]
        own, faults = (story.findings, self._faults) if self.shows_verdict else ([], [])
        if ratings or (result and result.judge):
            own = _uncounted(own, "the judge gives the score")
        is_penalised = story.payment and "fault_penalty" in story.payment.factors
        if (result.route == "verified" if result else story.is_verified) and not is_penalised:
            faults = _uncounted(faults, "a precise edit is scored by its criteria alone")
        lines = [*own, *faults, *judged]
        score = (
            story.payment.verifier_reward if story.payment else None if ratings else story.reward
        )
        score = result.score(self.rules) if result and result.rewards else score
        return _uncounted(lines, "it has full marks") if score == 1 and not is_penalised else lines

    @property
    def _faults(self) -> list[Finding]:
        found = []
        for fault, objects in self.story.faults.items():
            if not (self.story.findings and fault.startswith("illegally")):
                said = "; ".join(dict.fromkeys(each["text"] for each in objects if "text" in each))
                said = said or ", ".join(each["name"] for each in objects)
                found.append(Finding(text=f"{_FAULTS[fault]}: {said}", passed=False))
        return found

    def picture(self, name: str) -> list[str]:
        """Returns the data URLs of a picture and of the outlines that lie over it, if it exists."""
        return [data_url(path.read_bytes(), path.suffix) for path in self._files.get(name, ())]

    def names(self, pattern: str) -> list[str]:
        """Returns the names of the pictures that match a regular expression."""
        return [name for name in self._files if re.fullmatch(pattern, name)]

    @functools.cached_property
    def _files(self) -> dict[str, list[Path]]:
        return picture_layers(self.folder, self.shows_verdict)

    @property
    def close_ups(self) -> list[JsonObject]:
        names = self.names(r"close-\d+-before-\w+")
        return [
            {
                "subject": subject,
                "side": "above" if name.endswith("top") else "the front",
                "before": self.picture(name),
                "after": self.picture(name.replace("before", "after")),
            }
            for name, subject in zip(names, self.story.close_ups, strict=False)
        ]


def _uncounted(findings: list[Finding], why: str) -> list[Finding]:
    return [
        Finding(text=f"{each.text}. This does not count, since {why}")
        if each.passed is False
        else each
        for each in findings
    ]
