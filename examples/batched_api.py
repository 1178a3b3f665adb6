"""Edits, verifies and draws 1,024 worlds at once, with no language model."""

import jax
import numpy as np

from vwjax.data import builtin_library, generate_case
from vwjax.render import fit_cameras, render
from vwjax.sim import Edit, stack_worlds, step
from vwjax.verifier import stack_criteria, verify_batch

# Every fourth generated case asks for a move, from the fourth on.
cases = [generate_case(index) for index in range(3, 4096, 4)]
worlds = stack_worlds([case.world for case in cases])
criteria = stack_criteria([case.criteria for case in cases])


@jax.jit
@jax.vmap
def solve(world, asked):
    """Moves the object at the criterion's origin to its target, in one world."""
    gaps = abs(world.position - asked.origin[0]).sum(-1) + 1e9 * ~world.active
    move = Edit.translate(world.instance_id[gaps.argmin()], asked.target[0] - asked.origin[0])
    return step(world, move)[0]


edited = solve(worlds, criteria)
before, after = (verify_batch(worlds, each, criteria).reward.mean() for each in (worlds, edited))
print(f"Mean reward of {len(cases)} worlds: {before:.2f} untouched, {after:.2f} edited")

size = (64, 64)
cameras = fit_cameras(np.zeros((len(cases), 3)), np.minimum(worlds.bounds[:, 1], (99, 99, 6)), size)
print("Views:", render(edited, cameras, builtin_library().meshes, size=size).shape)
