"""The trainer of `grpo_one_jit.py` on `Place-v2`, with a choice of how much a collision costs."""

import runpy
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import vwjax
from vwjax.envs import Action, PlaceGenerator
from vwjax.sim import Op

grpo = runpy.run_path(str(Path(__file__).with_name("grpo_one_jit.py")))["grpo"]
CELLS = PlaceGenerator().cells  # [cells, 2]


def first_unmet(seen):
    """Returns the first wish that has too few objects, and whether there is any."""
    present = (seen.active & (seen.name == seen.request.name[:, None])).sum(-1)
    return jnp.argmax(present < seen.request.count), (present < seen.request.count).any()


class PlacePolicy(nn.Module):
    """Chooses whether to add the first wish's asset or to finish, and a cell to add it in."""

    @nn.compact
    def __call__(self, seen, mask):
        number, is_unmet = first_unmet(seen)
        wish = jax.tree.map(lambda x: x[number], seen.request)
        x, y, _ = seen.position.T
        squares = (CELLS[:, :1] - x) ** 2 + (CELLS[:, 1:] - y) ** 2  # [cells, N]
        anchor = jnp.argmax(seen.active & (seen.name == wish.anchor))
        features = [
            ((wish.zone[0] <= CELLS) & (wish.zone[1] >= CELLS)).all(-1),
            (wish.anchor >= 0) * jnp.sqrt(squares[:, anchor]) / 4,
            (seen.active & (squares < 1)).any(-1),  # the cell is taken
        ]
        return {
            "op": nn.Dense(2, use_bias=False)(jax.nn.one_hot(is_unmet.astype(int), 2)),
            "cell": nn.Dense(1, use_bias=False)(jnp.stack(features, -1))[:, 0],
        }

    def action(self, seen, chosen):
        adds = chosen["op"] == Op.ADD
        place = jnp.asarray(np.pad(CELLS, [(0, 0), (0, 1)]))[chosen["cell"]]
        action = Action.of(chosen["op"], offer=first_unmet(seen)[0], vector=place)
        return action, {"op": True, "cell": adds}


def train(key, fault_penalty: float = 1.0, updates: int = 60, rollouts: int = 128):
    """Trains one seed. A world with a physical fault loses `fault_penalty` of its reward."""

    def score(state, checks):
        is_sound = checks.verdict.collision_pass & checks.verdict.height_pass
        return checks.progress * (1 - fault_penalty * ~is_sound)

    env = vwjax.make("Place-v2", max_steps=5, reward_fn=score)
    settings = {"group_size": 8, "learning_rate": 0.1, "entropy": 0.01, "credit_decay": None}
    states, rewards = grpo(key, env, PlacePolicy(), updates=updates, rollouts=rollouts, **settings)
    trained = jax.tree.map(lambda x: x[1], states)
    checks = jax.vmap(env.check)(trained)
    added = trained.world.active.sum() - trained.problem.world.active.sum()
    return {
        "collision_free": checks.verdict.collision_pass.mean(),
        "constraints_met": checks.progress.mean(),
        "added_share": added / trained.problem.request.count.sum(),
        "pass_at_1": checks.reward.mean(),
        "reward": rewards,
    }
