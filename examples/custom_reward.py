"""A reward and a tool of your own. To train with them:

vwjax train --grpo.reward examples/custom_reward.py:brief \\
    --episode.tools examples/custom_reward.py:Swap
"""

import json

from vwjax.agent import EpisodeSettings, OraclePolicy, Reply, WorldTool, run_episodes
from vwjax.data import generate_case
from vwjax.sim import Edit


def brief(episode, reward):
    """Takes off 1% for each hundred characters that the policy wrote."""
    return reward * 0.99 ** (sum(len(reply.text) for reply in episode.replies) / 100)


class Swap(WorldTool):
    """Swap the places of two objects."""

    name = "asset_swap"
    first: int
    second: int

    def edits(self, case, world):
        ids = world.instance_id[world.active].tolist()
        places = dict(zip(ids, world.position[world.active], strict=True))
        if not {self.first, self.second} <= places.keys():
            return "no object has that id"
        offset = places[self.second] - places[self.first]
        return [Edit.translate(self.first, offset), Edit.translate(self.second, -offset)]


class Swapper:
    def respond(self, episodes):
        first, second = episodes[0].case.world.instance_id[:2].tolist()
        call = {"name": "asset_swap", "arguments": {"first": first, "second": second}}
        return [
            Reply("Done." if episodes[0].replies else f"<tool_call>{json.dumps(call)}</tool_call>")
        ]


if __name__ == "__main__":
    settings = EpisodeSettings(views=(), tools=(f"{__file__}:Swap",))
    for policy in (OraclePolicy(), Swapper()):
        (episode,) = run_episodes([generate_case(0)], policy, settings)
        result, paid = episode.observations[1].text.splitlines()[0], brief(episode, episode.reward)
        print(f"{type(policy).__name__}: {result}; verifier {episode.reward:.2f}, paid {paid:.2f}")
