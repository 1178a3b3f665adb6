"""The episode loop, which shows a policy text and views, and runs the tool calls in its replies."""

from vwjax.agent.episode import Episode, Observation, Policy, Reply, Retrieval
from vwjax.agent.loop import run_episodes
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.result_folder import write_episode
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.tools import WorldTool

__all__ = [
    "Episode",
    "EpisodeSettings",
    "Observation",
    "OraclePolicy",
    "Policy",
    "Reply",
    "Retrieval",
    "WorldTool",
    "run_episodes",
    "write_episode",
]
