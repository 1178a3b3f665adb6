"""Judges a `Place-v2` baseline's test episodes with FCL.

Run `python -m tests.envs.fcl_of_baseline WEIGHTS ...`, with the files that a sweep wrote.
"""

import sys

import jax
import numpy as np

from tests.verifier.fcl_judge import new_objects_are_clear
from vwjax.baselines import Agent
from vwjax.sim.world import unstack

if __name__ == "__main__":
    print("Free of collisions: weights, FCL at 10 cm, FCL at any contact")
    for path in sys.argv[1:]:
        agent, weights = Agent.load(path)
        states, library = unstack(jax.device_get(agent.test_episodes(weights))), agent.env.library
        clear = [[new_objects_are_clear(library, s, depth) for s in states] for depth in (0.1, 0)]
        print(path, *(f"{share:.1%}" for share in np.mean(clear, 1)), flush=True)
