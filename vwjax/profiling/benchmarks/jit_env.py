"""Times `Edit-v1` under one `jit`, against `run_episodes` on the same cases and edits."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.loop import run_episodes
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.solution_calls import solution_text
from vwjax.envs.problems import Problem
from vwjax.envs.registry import make
from vwjax.envs.state import EnvState
from vwjax.profiling.benchmarks.timing import BenchmarkLine, comparison, time_calls
from vwjax.sim.world import unstack

_SIZE = (64, 64)
_STEPS = 2  # the edit, and then the end


def run(worlds: int) -> Iterator[BenchmarkLine]:
    for case, views in ((f"jit-env-{worlds}", ()), (f"jit-env-pixels-{worlds}", ("top",))):
        yield _compare(case, worlds, views)


class _Scripted:
    """Gives replies that were written beforehand, and reads the pixels as a policy would."""

    def __init__(self, edits: dict[str, Reply]) -> None:
        self._edits, self._done = edits, Reply("Done.")

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        for episode in episodes:
            _ = episode.observations[-1].views
        return [self._done if each.replies else self._edits[each.case.id] for each in episodes]


def _compare(name: str, worlds: int, views: tuple[str, ...]) -> BenchmarkLine:
    """Times a jitted environment beside `run_episodes`. Both sides get their problems ready-made.
    Generating them is timed apart."""
    env = make("Edit-v1", views=views, size=_SIZE, max_steps=_STEPS)
    keys = jax.random.split(jax.random.PRNGKey(0), worlds)
    generate = jax.jit(jax.vmap(env.generator))
    problems = generate(keys)

    @jax.jit
    @jax.vmap
    def play(problem: Problem, key: jax.Array) -> EnvState:
        def turn(state: EnvState, _: None) -> tuple[EnvState, None]:
            return env.step(state, env.oracle(state)), None

        return jax.lax.scan(turn, env.start(problem, key), length=_STEPS)[0]

    starts = jax.device_get(jax.jit(jax.vmap(env.start))(problems, keys))
    cases = list(map(env.to_case, unstack(starts)))
    policy = _Scripted({case.id: Reply(solution_text(case)) for case in cases})
    sizes = {"width": _SIZE[0], "height": _SIZE[1], "room": _STEPS}
    settings = EpisodeSettings.model_validate({"views": views, **sizes})
    played: list[Episode] = []

    def play_as_text() -> None:
        played[:] = run_episodes(cases, policy, settings)

    ours, baseline, generating = time_calls(
        lambda: play(problems, keys), play_as_text, lambda: generate(keys)
    )
    last = jax.device_get(play(problems, keys))
    assert (last.reward == 1).all() and all(each.reward == 1 for each in played)
    if views:
        assert np.array_equal(last.views, [each.observations[-1].views for each in played])
    return comparison(name, ours, baseline, f"ms per {worlds} episodes", "run_episodes") | {
        "steps_per_s": round(_STEPS * worlds / ours.ms * 1e3),
        "generate_ms": round(generating.ms, 1),
    }
