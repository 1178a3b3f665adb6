"""All that the judge is told of an episode."""

from dataclasses import dataclass

import numpy as np

from vwjax.utils.files import JsonObject


@dataclass(frozen=True, kw_only=True)
class Evidence:
    builds: bool  # construction, and not refinement
    theme: str
    request: str
    rubric: list[str]
    terrain: str
    offered: list[str]
    initial: list[JsonObject]
    final: list[JsonObject]
    heights: dict[str, list[JsonObject]]  # the final objects off the ground, by their class
    initial_views: np.ndarray  # [5 or 0, H, W, 3]
    final_views: np.ndarray
    turns: list[JsonObject]
    final_reply: str
    used_tools: bool
    retrievals: list[JsonObject]
    added: list[str]
