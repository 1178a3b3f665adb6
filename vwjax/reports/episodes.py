"""Prepares a story for `pages/episode.html`, the one view of an episode that every page uses."""

import base64
from dataclasses import dataclass
from pathlib import Path

from vwjax.scoring.stories.findings import Finding, judges_findings
from vwjax.scoring.stories.story import PICTURES, STORY, Story
from vwjax.utils.files import JsonObject
from vwjax.utils.records import read_model


def data_url(content: bytes, suffix: str) -> str:
    kind = {".png": "png", ".jpg": "jpeg"}[suffix]
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


@dataclass(frozen=True)
class EpisodeView:
    story: Story
    folder: Path
    ratings: JsonObject | None = None  # the judge's, if they are not in the story
    shows_verdict: bool = True  # its findings and faults, which are under its own rule set

    @classmethod
    def read(cls, folder: Path) -> "EpisodeView":
        return cls(read_model(folder / STORY, Story), folder)

    @property
    def judged(self) -> list[Finding]:
        ratings = self.ratings or self.story.ratings
        return judges_findings(ratings) if ratings else []

    def picture(self, name: str) -> str | None:
        return next(iter(self.pictures(f"{name}.*")), None)

    def pictures(self, pattern: str) -> list[str]:
        paths = sorted((self.folder / PICTURES).glob(pattern))
        return [data_url(path.read_bytes(), path.suffix) for path in paths]

    def strip(self, world: int) -> str | None:
        return (self.shows_verdict and self.picture(f"{world}-marked")) or self.picture(str(world))

    @property
    def close_ups(self) -> list[JsonObject]:
        names = sorted(path.stem for path in (self.folder / PICTURES).glob("close-*-before-*"))
        return [
            {
                "subject": subject,
                "side": "above" if name.endswith("top") else "the front",
                "before": self.picture(name),
                "after": self.picture(name.replace("before", "after")),
            }
            for name, subject in zip(names, self.story.close_ups, strict=False)
        ]
