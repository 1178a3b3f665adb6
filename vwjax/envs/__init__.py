"""Environments whose `init` and `step` are pure JAX functions. `vwjax.make` opens one.

Besides the usual axes, K counts the assets on offer, and S the steps of a request or a solution.
"""

from vwjax.envs.actions import Action, ActionMask, Bounds
from vwjax.envs.auto_reset import AutoReset
from vwjax.envs.checker import check_env
from vwjax.envs.editing import EditGenerator, EditRequest, Selector
from vwjax.envs.environment import Environment
from vwjax.envs.placing import PlaceGenerator, PlaceRequest
from vwjax.envs.problems import AssetTable, Problem
from vwjax.envs.state import Checks, EnvObservation, EnvState

__all__ = [
    "Action",
    "ActionMask",
    "AssetTable",
    "AutoReset",
    "Bounds",
    "Checks",
    "EditGenerator",
    "EditRequest",
    "EnvObservation",
    "EnvState",
    "Environment",
    "PlaceGenerator",
    "PlaceRequest",
    "Problem",
    "Selector",
    "check_env",
]
