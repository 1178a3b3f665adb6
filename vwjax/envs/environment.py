"""The environment: `init` and `step` for one world, which `vmap` batches."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vwjax.data.case import Case
from vwjax.data.library import Library
from vwjax.data.traits import traits_of
from vwjax.envs.actions import Action, ActionMask, edit_of
from vwjax.envs.kernels import Painter, f_score, verifier
from vwjax.envs.problems import Generator, Problem
from vwjax.envs.specs import Bounds, Ranges, bounded, choice_among
from vwjax.envs.state import Checks, EnvState
from vwjax.envs.to_case import case_of_problem
from vwjax.render.cameras import Cameras, fit_cameras, only_views
from vwjax.sim.control import varying
from vwjax.sim.edits import Op, Status, step
from vwjax.sim.shapes import ShapeTable
from vwjax.sim.world import MAX_MAGNITUDE, NO_ASSET, take
from vwjax.verifier.constraints import check_alone
from vwjax.verifier.criteria import criteria_from_rows, stack_criteria
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.verify import Backend

RewardFunction = Callable[[EnvState, Checks], jax.Array]

_RANDOM_MOVE = 4  # metres each way, at most


def final_reward(state: EnvState, checks: Checks) -> jax.Array:
    """Returns the verifier's reward on the step that ends the episode, and 0 before it."""
    return checks.reward * state.terminated


def dense_reward(state: EnvState, checks: Checks) -> jax.Array:
    """Returns the rise in the verifier's reward over a step. These add up to the final reward."""
    return checks.reward - state.earned


@dataclass(frozen=True, kw_only=True, eq=False)
class Environment:
    """An environment, as `vwjax.make` returns it.

    Its methods take and return single states, and work under `jit`, `vmap`, `scan` and `shard_map`.
    Only `to_case` runs on the host.
    """

    name: str
    generator: Generator
    reward_fn: RewardFunction
    max_steps: int  # an episode ends after this many actions, and is scored as it stands
    library: Library
    rules: StrictRules
    views: tuple[str, ...]
    size: tuple[int, int]
    backend: Backend
    _shapes: ShapeTable
    _painter: Painter | None
    _cases: Sequence[Case]

    def init(self, key: jax.Array, level: ArrayLike = 1.0) -> EnvState:
        """Starts an episode on a new problem. The same key and level always give the same one.

        The level runs from 0, the easiest, to 1. It is traced, so worlds of a batch may differ in
        it. A generator with no argument named `level` ignores it.
        """
        return self._init(key, jnp.asarray(level, jnp.float32))

    def start(self, problem: Problem, key: jax.Array) -> EnvState:
        """Starts an episode on a given problem. The key is kept for `AutoReset`."""
        problem, views = jax.tree.map(jnp.asarray, problem), None
        if self._painter:
            problem = problem.replace(cameras=self.cameras(problem))
            views = self._painter.first(problem.world, self._cameras(problem))
            if problem.pictured is not None:
                picture = self._painter.first(problem.pictured, self._cameras(problem))
                problem = problem.replace(request=problem.request.replace(picture=picture))
        state = EnvState(
            problem=problem,
            world=problem.world,
            views=views,
            reward=jnp.float32(0),
            earned=jnp.float32(0),
            terminated=jnp.bool_(False),
            steps=jnp.int32(0),
            status=jnp.int32(Status.DONE),
            key=key,
            level=jnp.float32(1),
        )
        return varying(state)

    def step(self, state: EnvState, action: Action) -> EnvState:
        """Takes one action. On a state that has terminated, it changes nothing and the reward is
        0."""
        return self._step(state, action)

    def check(self, state: EnvState) -> Checks:
        """Verifies the state's world as it stands."""
        problem, world = state.problem, state.world
        criteria = problem.criteria or take(stack_criteria([criteria_from_rows([])]), 0)
        verdict = verifier(self._shapes, self.rules, self.backend)(problem.world, world, criteria)
        if problem.hidden is not None:
            score = f_score(self.library, self.rules)(problem.world, world, verdict, problem.hidden)
            return Checks(reward=score, progress=score, verdict=verdict)
        if problem.constraints is None:
            progress = verdict.passed.sum() / jnp.maximum(jnp.count_nonzero(criteria.kind), 1)
            return Checks(reward=verdict.reward, progress=progress, verdict=verdict)
        traits = jax.tree.map(jnp.asarray, traits_of(self.library))
        progress = check_alone(problem.world, world, problem.constraints, traits, self.rules).reward
        is_sound = verdict.collision_pass & verdict.height_pass
        return Checks(reward=progress * is_sound, progress=progress, verdict=verdict)

    def action_mask(self, state: EnvState) -> ActionMask:
        """Returns the actions that are legal now."""
        return state.action_mask

    def oracle(self, state: EnvState) -> Action:
        """Returns the next action of the problem's solution, and then finishes. It does not mend
        what other actions have done."""
        solution = state.problem.solution
        action = take(solution, state.steps)
        return action.replace(op=jnp.where(state.steps < len(solution.op), action.op, Op.NONE))

    def random_action(self, key: jax.Array, state: EnvState) -> Action:
        """Returns a legal action. Each legal op is as likely as another, and an add is anywhere on
        the map."""
        mask, keys = state.action_mask, jax.random.split(key, 4)
        op = jax.random.categorical(keys[0], jnp.log(mask.op))
        x, y, turn = jax.random.uniform(keys[1], (3,))
        low, high = jnp.clip(state.world.bounds[:, :2], -self.rules.reach, self.rules.reach)
        low = jnp.where(op == Op.ADD, low, -_RANDOM_MOVE)
        high = jnp.where(op == Op.ADD, high, _RANDOM_MOVE)
        return Action.of(
            op,
            slot=jax.random.categorical(keys[2], jnp.log(mask.slot[op])),
            offer=jax.random.categorical(keys[3], jnp.log(mask.offer)),
            vector=jnp.append(low + jnp.array([x, y]) * (high - low), 0),
            degrees=360 * turn - 180,
        )

    def to_case(self, state: EnvState) -> Case:
        """Returns the case that a single state started from, with its request in words.

        `write_case(case, folder, final=state.world)` saves both for `vwjax view` and `vwjax score`.
        """
        if jnp.ndim(state.steps):
            raise ValueError(
                "expected one state; take it with jax.tree.map(lambda x: x[i], states)"
            )
        problem = jax.device_get(state.problem)
        if problem.case_number is not None:
            return self._cases[int(problem.case_number)]
        return case_of_problem(problem, self.library, self.name, self.views)

    def cameras(self, problem: Problem) -> Cameras:
        """Returns a problem's five cameras. Unless it has its own, they frame its map."""
        if problem.cameras is not None:
            return problem.cameras
        world = problem.world
        tallest = jnp.append(world.size[:, 2] * world.active, problem.offers.size[:, 2]).max()
        low, high = jnp.asarray(world.bounds).at[:, 2].set(jnp.array([0, tallest]))
        return fit_cameras(low, high, self.size)

    @functools.cached_property
    def ranges(self) -> Ranges:
        """The least and greatest value of the fields of a first observation, by their paths. They
        come from the generator's attribute `ranges`, if it has one."""
        names = (NO_ASSET, len(self.library.assets) - 1)
        known = {"name": names, "offer_name": names, "position": (-MAX_MAGNITUDE, MAX_MAGNITUDE)}
        return known | getattr(self.generator, "ranges", {}) | {"steps": (0, self.max_steps)}

    @functools.cached_property
    def observation_spec(self) -> Any:
        """An `EnvObservation` whose fields are `Bounds`. They hold for any actions that are within
        `action_spec`."""
        shapes = jax.eval_shape(lambda: self.init(jax.random.key(0)).observation)
        reach = min((self.max_steps + 1) * self._longest_vector, MAX_MAGNITUDE)
        return bounded(shapes, {**self.ranges, "position": (-reach, reach)})

    @functools.cached_property
    def action_spec(self) -> Any:
        """An `Action` whose fields are `Bounds`. A `vector` within them reaches any place on the
        map from any other."""
        seen, longest = self.observation_spec, self._longest_vector
        fields: dict[str, Any] = {
            "op": choice_among(len(Op)),
            "slot": choice_among(seen.active.shape[0]),
            "offer": choice_among(seen.offer_name.shape[0]),
            "vector": Bounds((3,), jnp.float32, -longest, longest),
            "degrees": Bounds((), jnp.float32, -360, 360),
        }
        return Action(**fields)

    @property
    def _longest_vector(self) -> float:
        least, most = self.ranges["position"]
        return min(max(most - least, most, -least, _RANDOM_MOVE), MAX_MAGNITUDE)

    def _cameras(self, problem: Problem) -> Cameras:
        return only_views(self.cameras(problem), self.views)

    # Jitted here, so that a call outside `jit` is quick and rounds as one inside does.
    @functools.cached_property
    def _init(self) -> Callable[[jax.Array, jax.Array], EnvState]:
        has_levels = "level" in inspect.signature(self.generator).parameters

        def init(key: jax.Array, level: jax.Array) -> EnvState:
            (drawn, kept), level = jax.random.split(key), level.clip(0, 1)
            problem = self.generator(drawn, level=level) if has_levels else self.generator(drawn)
            return self.start(problem, kept).replace(level=varying(level))

        return jax.jit(init)

    @functools.cached_property
    def _step(self) -> Callable[[EnvState, Action], EnvState]:
        return jax.jit(self._advance)

    def _advance(self, state: EnvState, action: Action) -> EnvState:
        was_over, views = state.terminated, state.views
        action = action.replace(op=jnp.where(was_over, Op.NONE, action.op))
        world, status = step(state.world, edit_of(action, state.world, state.problem.offers))
        if self._painter and views is not None:
            views = self._painter.next(views, state.world, world, self._cameras(state.problem))
        steps = state.steps + ~was_over
        state = state.replace(
            world=world,
            views=views,
            steps=steps,
            status=jnp.where(was_over, state.status, status),
            terminated=(action.op == Op.NONE) | (steps >= self.max_steps),
        )
        reward = jnp.where(was_over, 0, self.reward_fn(state, self.check(state)))
        reward = reward.astype(jnp.float32)
        return varying(state.replace(reward=reward, earned=state.earned + reward))
