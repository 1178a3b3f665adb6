"""All that the judge is told of an episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Evidence:
    builds: bool  # construction, and not refinement
    theme: str
    request: str
    rubric: list[str]
    terrain: str
    offered: list[str]
    initial: list[dict[str, Any]]
    final: list[dict[str, Any]]
    heights: dict[str, list[dict[str, Any]]]  # the final objects off the ground, by their class
    initial_views: np.ndarray  # [5 or 0, H, W, 3]
    final_views: np.ndarray
    turns: list[dict[str, Any]]
    final_reply: str
    used_tools: bool
    retrievals: list[dict[str, Any]]
    added: list[str]
