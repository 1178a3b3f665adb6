"""How episodes are run, observed and scored."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from vwjax.render.draw import DEFAULT_BUDGET, MAX_SIDE, Backend
from vwjax.render.look import Look
from vwjax.verifier.rules import RULE_SETS, Rules, RulesName

MapColumn = Literal["x", "y", "z", "yaw", "size"]


class Settings(BaseModel):
    """Frozen, and a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class EpisodeSettings(Settings):
    rules: RulesName = "strict"
    """The rule set that gives the reward."""
    max_turns: int = Field(default=8, ge=1)
    """Replies in an episode. The last one's edits are applied."""
    max_calls: int = Field(default=16, ge=1)
    """Tool calls that run in one turn."""
    room: int = Field(default=32, ge=0)
    """Free slots, at least, that a world has for added objects."""
    width: int = Field(default=256, ge=1, le=MAX_SIDE)
    """Of each view, in pixels."""
    height: int = Field(default=160, ge=1, le=MAX_SIDE)
    backend: Backend = "auto"
    """The rasteriser."""
    render_budget_mb: int = Field(default=DEFAULT_BUDGET // 2**20, ge=1)
    """The working memory that nvdiffrast may take."""
    look: Look = Look()
    map_columns: tuple[MapColumn, ...] = ("x", "y", "z", "yaw", "size")
    """What a map line gives after the object's name and id."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def rule_set(self) -> Rules:
        return RULE_SETS[self.rules]()
