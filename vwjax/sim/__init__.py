"""Worlds as arrays, and the pure functions that edit them."""

from vwjax.sim.edits import Edit, Op, Status, step
from vwjax.sim.world import World, reset, stack_worlds

__all__ = ["Edit", "Op", "Status", "World", "reset", "stack_worlds", "step"]
