"""Environments whose `init` and `step` are pure JAX functions. `vwjax.make` opens one.

Besides the usual axes, K counts the assets on offer, and S the steps of a request or a solution.
"""

from vwjax.envs.actions import Action, ActionMask
from vwjax.envs.checker import check_env
from vwjax.envs.discrete import Discrete, DiscreteAction, DiscreteMask
from vwjax.envs.editing import EditGenerator, EditRequest, Selector
from vwjax.envs.environment import Environment, dense_reward
from vwjax.envs.gif import save_gif
from vwjax.envs.placing import PlaceGenerator, PlaceRequest
from vwjax.envs.problems import AssetTable, Problem
from vwjax.envs.reconstructing import ReconstructGenerator, ReconstructRequest
from vwjax.envs.specs import Bounds
from vwjax.envs.state import Checks, EnvObservation, EnvState
from vwjax.envs.wrappers import AutoReset, Wrapper

__all__ = [
    "Action",
    "ActionMask",
    "AssetTable",
    "AutoReset",
    "Bounds",
    "Checks",
    "Discrete",
    "DiscreteAction",
    "DiscreteMask",
    "EditGenerator",
    "EditRequest",
    "EnvObservation",
    "EnvState",
    "Environment",
    "PlaceGenerator",
    "PlaceRequest",
    "Problem",
    "ReconstructGenerator",
    "ReconstructRequest",
    "Selector",
    "Wrapper",
    "check_env",
    "dense_reward",
    "save_gif",
]
