"""How episodes are run, observed and scored."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from vwjax.render.cameras import VIEWS
from vwjax.render.draw import DEFAULT_BUDGET, MAX_SIDE, Backend
from vwjax.render.look import Look
from vwjax.utils.settings import Settings
from vwjax.verifier.rules import RULE_SETS, Rules, RulesName

MAX_SLOTS = 65_536  # for a turn's calls, and for added objects

MapColumn = Literal["x", "y", "z", "yaw", "size"]
ViewName = Literal["front", "back", "left", "right", "top"]
Views = Annotated[
    tuple[ViewName, ...], AfterValidator(lambda names: tuple(v for v in VIEWS if v in names))
]


class EpisodeSettings(Settings):
    rules: RulesName = "strict"
    """The rule set that gives the reward."""
    max_turns: int = Field(default=8, ge=1)
    """Replies in an episode. The last one's edits are applied."""
    max_calls: int = Field(default=16, ge=1, le=MAX_SLOTS)
    """Tool calls that run in one turn."""
    room: int = Field(default=32, ge=0, le=MAX_SLOTS)
    """Objects that a world may hold beyond those that it starts with."""
    width: int = Field(default=256, ge=1, le=MAX_SIDE)
    """Of each view, in pixels."""
    height: int = Field(default=160, ge=1, le=MAX_SIDE)
    views: Views = ("front", "back", "left", "right", "top")
    """That the policy is shown. Only they are drawn."""
    latest_images_only: bool = False
    """Drops the images of earlier turns from a model's context."""
    mosaic: bool = False
    """Shows the views side by side as one image, in rows of up to three."""
    changes_only: bool = False
    """After the first observation, lists only the map's lines that the last turn changed."""
    done_tag: bool = False
    """A reply that ends with <done> ends the episode once its calls have run."""
    backend: Backend = "auto"
    """The rasteriser."""
    render_budget_mb: int = Field(default=DEFAULT_BUDGET // 2**20, ge=1)
    """The working memory that nvdiffrast may take."""
    look: Look = Look()
    map_columns: tuple[MapColumn, ...] = ("x", "y", "z", "yaw", "size")
    """What a map line gives after the object's name and id."""
    list_assets: bool = True
    """The first observation lists the names that may be added. A precise edit names its own."""
    dialect: Literal["paper", "vwe"] = "paper"
    """The tools: five that go by instance id, or the released system's four."""
    observation: Literal["default", "released"] = "default"
    """released has that system's cameras, view labels, map text and absent ground."""
    templates: Path | None = None
    """A TOML file of prompts, to use in place of vwjax's own."""
    retriever: str = "auto"
    """lexical, or an encoder's Hub name or folder. auto takes an encoder where it can."""
    hits: int = Field(default=5, ge=1, le=100)
    """That a retrieval returns, unless its call asks for another number."""
    hit_columns: tuple[Literal["size", "score", "caption"], ...] = ("size", "score", "caption")
    """What a hit gives after the asset's name and id."""
    state_axes: bool | None = None
    """Whether the system prompt says which way the axes point. By default only vwjax's own does."""
    report_faults: bool = False
    """Each observation lists what collides, floats or is off the map."""
    tools: tuple[str, ...] = ()
    """More of them: asset_place, asset_scatter, asset_row, asset_ring, or FILE.py:CLASS."""
    protected: tuple[str, ...] = ()
    """Names and categories of initial objects that the tools refuse to change."""
    protect_unnamed: bool = False
    """They also refuse to change an initial object whose name a precise edit's request lacks."""

    @model_validator(mode="after")
    def _check_dialect(self) -> Self:
        if self.dialect == "vwe" and (self.tools or self.protected or self.protect_unnamed):
            raise ValueError("tools, protected and protect_unnamed need the paper dialect")
        if self.changes_only and not self.is_plain:
            raise ValueError("changes_only needs the paper dialect and the default observation")
        return self

    @property
    def is_plain(self) -> bool:
        return self.dialect == "paper" and self.observation == "default"

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def grid(self) -> tuple[int, int]:
        """The columns and rows of views in one image."""
        count = max(len(self.views), 1) if self.mosaic else 1
        return (count, 1) if count <= 3 else (-(-count // 2), 2)

    @property
    def image_size(self) -> tuple[int, int]:
        """The width and height of an image that the policy is shown."""
        return self.width * self.grid[0], self.height * self.grid[1]

    @property
    def images(self) -> int:
        """How many an observation has."""
        return min(len(self.views), 1) if self.mosaic else len(self.views)

    @property
    def rule_set(self) -> Rules:
        return RULE_SETS[self.rules]()
