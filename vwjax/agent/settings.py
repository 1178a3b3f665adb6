"""How episodes are run, observed and scored."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from vwjax.agent.dialects import DIALECTS, Dialect, DialectName
from vwjax.data.case import Case
from vwjax.data.maps import MAX_ELEMENTS
from vwjax.render.backends import Backend
from vwjax.render.cameras import VIEWS, ViewName
from vwjax.render.draw import DEFAULT_BUDGET, MAX_SIDE
from vwjax.render.look import Look
from vwjax.utils.files import JsonObject
from vwjax.utils.plugins import Addresses
from vwjax.utils.settings import Settings
from vwjax.verifier.rules import Rules, RulesName, StrictRules, VweRules

MAX_SLOTS = 65_536  # for a turn's calls, and for added objects

TOWN_TOOLS = ("asset_row", "asset_ring", "asset_scatter", "inspect")

MapColumn = Literal["x", "y", "z", "yaw", "size"]
Views = Annotated[
    tuple[ViewName, ...], AfterValidator(lambda names: tuple(v for v in VIEWS if v in names))
]


class EpisodeSettings(Settings):
    """How episodes are run, observed and scored. It is the `episode` table of a config."""

    rules: RulesName = "strict"
    """Rule set that gives the reward: strict, or vwe for the released scorer's rules."""
    strict: StrictRules = StrictRules()
    """Thresholds of the strict rules. Results name any that is changed."""
    criteria: tuple[str, ...] = ()
    """Your own criteria that the cases use, each as FILE.py:CLASS."""
    max_turns: int = Field(default=8, ge=1)
    """Maximum number of replies in an episode. The edits in the last reply are still applied."""
    turns_by_tag: tuple[tuple[str, Annotated[int, Field(ge=1)]], ...] = ()
    """Lower limits on the replies, each as a case's query_tag and a number."""
    max_calls: int = Field(default=16, ge=1, le=MAX_SLOTS)
    """Maximum number of tool calls that run in one turn."""
    room: int = Field(default=32, ge=0, le=MAX_SLOTS)
    """Number of objects that a world may hold beyond those that it starts with. A construction's
    query may allow more."""
    width: int = Field(default=256, ge=1, le=MAX_SIDE)
    """Width of each view, in pixels."""
    height: int = Field(default=160, ge=1, le=MAX_SIDE)
    """Height of each view, in pixels."""
    views: Views = ("front", "back", "left", "right", "top")
    """Views that the policy is shown. The others are not drawn."""
    latest_images_only: bool = False
    """Drop the images of earlier turns from the model's context."""
    mosaic: bool = False
    """Join the views into one image, in rows of up to three."""
    changes_only: bool = False
    """After the first observation, list only the map lines that the last turn changed."""
    done_tag: bool = False
    """Let a reply that contains <done> end the episode once its calls have run."""
    backend: Backend = "auto"
    """Rasteriser that draws the views. auto picks the fastest one available."""
    render_budget_mb: int = Field(default=DEFAULT_BUDGET // 2**20, ge=1)
    """Working memory that a GPU's rasteriser may use, in MiB."""
    look: Look = Look()
    """Lighting, shadows and overlays of the views."""
    map_columns: tuple[MapColumn, ...] = ("x", "y", "z", "yaw", "size")
    """Values that each map line gives after the object's name and id."""
    map_by_name: bool = False
    """Sort the map's lines by name, so that the objects of one name stand together."""
    list_assets: bool = True
    """List the assets that may be added in the first observation. A precise edit already names its
    own."""
    request_last: bool = False
    """Put the request after the map and the views, so that requests about one world begin alike.
    A template of your own for the first observation keeps its own order."""
    selectors: bool = False
    """Let a call give words in place of an id or coordinates, such as "nearest oak to well". This
    changes the paper's tools, so results with it are not comparable with others."""
    dialect: DialectName = "paper"
    """Set of tools: paper has five that name objects by instance id, and vwe has the released
    system's four."""
    observation: Literal["default", "released"] = "default"
    """Style of observation. released uses the released system's cameras, view labels and map text,
    and draws no ground."""
    released_as: Literal["sampler", "trainer"] = "sampler"
    """Which of the released programs a released observation follows. The leaderboard comes from its
    sampler. Its trainer writes the map compactly, and stands its cameras closer."""
    templates: Path | None = None
    """Prompts to use in place of vwjax's own: a TOML file of templates, or a clone of the released
    repository. --prompts-from is short for this flag."""
    clone_language: Literal["zh", "en"] = "zh"
    """Which of a clone's two sets of prompts to use. The released models were trained on zh."""
    retriever: str = "auto"
    """Asset search: lexical, or the Hub name or folder of a text encoder. auto uses an encoder if
    one is installed."""
    retriever_on_cpu: bool = False
    """Keep the encoder off the GPU, to leave that memory for a large model."""
    hits: int = Field(default=5, ge=1, le=100)
    """Number of hits that a search returns, unless its call asks for another number."""
    hit_columns: tuple[Literal["size", "score", "caption"], ...] = ("size", "score", "caption")
    """Values that each hit gives after the asset's name and id."""
    state_axes: bool | None = None
    """Whether the system prompt says which way the axes point. By default, only vwjax's own prompt
    does."""
    state_limits: bool = True
    """Give the plot's size and the limits on turns, calls and objects for a precise edit or a
    reconstruction. An open-ended request always has them."""
    report_faults: bool = False
    """List what collides, floats or is off the map in each observation."""
    tools: tuple[str, ...] = ()
    """Extra tools: asset_place, asset_scatter, asset_row, asset_ring, inspect, camera, or your own
    as FILE.py:CLASS. With inspect, an overview stands in for a long map."""
    protected: tuple[str, ...] = ()
    """Names and categories of initial objects that the tools refuse to change."""
    protect_unnamed: bool = False
    """Also refuse to change an initial object that a precise edit's request does not name."""

    @model_validator(mode="after")
    def _check_dialect(self) -> Self:
        if self.tool_dialect.edits_json and (
            "asset_place" in self.tools or self.protected or self.protect_unnamed
        ):
            raise ValueError("asset_place, protected and protect_unnamed need the paper dialect")
        for key in ("changes_only", "map_by_name", "request_last", "selectors"):
            if getattr(self, key) and not self.is_plain:
                raise ValueError(f"{key} needs the paper dialect and the default observation")
        return self

    @property
    def tool_dialect(self) -> Dialect:
        """The behaviour of the tools that `dialect` names."""
        return DIALECTS[self.dialect]

    @property
    def is_plain(self) -> bool:
        """Whether episodes use vwjax's own tools and observations, and nothing of the released
        system's."""
        return self.tool_dialect.has_instance_ids and self.observation == "default"

    @property
    def is_trainers(self) -> bool:
        """Whether episodes follow the released trainer."""
        return self.observation == "released" and self.released_as == "trainer"

    @property
    def is_samplers(self) -> bool:
        """Whether episodes follow the released sampler."""
        return self.observation == "released" and self.released_as == "sampler"

    def searches_in(self, case: Case) -> bool:
        """Whether a search finds anything in this case. The released sampler has none in a
        refinement."""
        return case.route == "generate" or not (self.is_samplers and self.tool_dialect.edits_json)

    def turns_for(self, query: JsonObject) -> int:
        """Returns the most replies that an episode on this query may have."""
        own = (turns for tag, turns in self.turns_by_tag if tag == query.get("query_tag"))
        return min([self.max_turns, *own])

    def most_objects(self, case: Case) -> int:
        """Returns the number of objects at which a world of this case is full."""
        return min(case.world.capacity + max(self.room, case.room), MAX_ELEMENTS)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of one view, in pixels."""
        return self.width, self.height

    @property
    def seen_size(self) -> tuple[int, int] | None:
        """The size at which a request must show its answer, or None for a blind policy."""
        return self.size if self.views else None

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
        """The number of images in an observation."""
        return min(len(self.views), 1) if self.mosaic else len(self.views)

    @property
    def rule_set(self) -> Rules:
        """The rule set that `rules` names."""
        return self.rules_named(self.rules)

    def rules_named(self, name: str) -> Rules:
        """Returns the rule set `vwe`, or `strict` with these settings' thresholds."""
        return self.strict if name == "strict" else VweRules()

    @property
    def addresses(self) -> Addresses:
        """The settings that may name a user's code, each with its value."""
        tools = [("episode.tools", each) for each in self.tools]
        return tools + [("episode.criteria", each) for each in self.criteria]
