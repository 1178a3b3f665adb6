"""An episode's state, and the part of it that a policy may see."""

from typing import Any

import jax
from flax import struct

from vwjax.envs.actions import ActionMask, mask_of
from vwjax.envs.problems import Problem
from vwjax.sim.world import World
from vwjax.verifier.verdict import Verdict


class EnvObservation(struct.PyTreeNode, kw_only=True):
    """What a policy may see. Where `active` is false, a slot's other fields mean nothing."""

    active: jax.Array  # [N] bool
    name: jax.Array  # [N] int32, the numbers by which requests name objects
    position: jax.Array  # [N, 3] bottom centre, in metres
    yaw: jax.Array  # [N] degrees, clockwise from above
    size: jax.Array  # [N, 3]
    bounds: jax.Array  # [2, 3] the lowest and highest corner of the map
    offer_name: jax.Array  # [K] int32
    offer_size: jax.Array  # [K, 3]
    request: Any  # an `EditRequest`, a `PlaceRequest`, a `ReconstructRequest`, or your own
    steps: jax.Array  # [] int32 actions taken so far
    views: jax.Array | None  # [V, H, W, 3] uint8, or None with `views=()`


class EnvState(struct.PyTreeNode, kw_only=True):
    """The state of one episode, or of a batch along leading axes."""

    problem: Problem  # what it started from, with the answer, so a policy must not read it
    world: World
    views: jax.Array | None  # [V, H, W, 3] uint8
    reward: jax.Array  # [] float32, for the last step
    earned: jax.Array  # [] float32, the sum of the episode's rewards so far
    terminated: jax.Array  # [] bool
    steps: jax.Array  # [] int32
    status: jax.Array  # [] int32 `Status` of the last action
    key: jax.Array  # from which `AutoReset` draws the next problem
    level: jax.Array  # [] float32 from 0 to 1, at which its problem was drawn and the next will be

    @property
    def observation(self) -> EnvObservation:
        """The objects, the request and the views."""
        world, offers = self.world, self.problem.offers
        return EnvObservation(
            active=world.active,
            name=world.name,
            position=world.position,
            yaw=world.rotation[..., 2],
            size=world.size,
            bounds=world.bounds,
            offer_name=offers.name,
            offer_size=offers.size,
            request=self.problem.request,
            steps=self.steps,
            views=self.views,
        )

    @property
    def action_mask(self) -> ActionMask:
        """The plain actions that are legal now. `env.action_mask(state)` gives a wrapper's."""
        return mask_of(self.world, self.problem.offers)

    def _repr_html_(self) -> str:
        return self.world._repr_html_()


class Checks(struct.PyTreeNode, kw_only=True):
    """What the `strict` verifier finds in a state's world."""

    reward: jax.Array  # [] what a text episode would earn if it ended with this world
    progress: jax.Array  # [] the same, before a stray edit or a physical fault makes it 0
    verdict: Verdict
