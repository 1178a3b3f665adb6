"""Saves an episode of a jitted environment as an animation."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vwjax.envs.state import EnvState
from vwjax.render.cameras import only_views
from vwjax.render.draw import render
from vwjax.sim.world import World, take

_WIDTH, _FONT, _LINE, _MARGIN = 320, 14, 18, 8  # pixels
_STEP_MS, _PAUSE_MS = 700, 2000


def save_gif(env: Any, states: Sequence[EnvState] | EnvState, path: str | Path) -> None:
    """Writes a GIF of one episode, with its request and a frame for each state.

    Args:
        env: The environment that was played, or a wrapper of it. It needs no views of its own.
        states: The episode's states in order, as a list or stacked as `scan` returns them. Those
            after its end are left out.
        path: The file to write.
    """
    if isinstance(states, EnvState):
        if np.ndim(states.steps) != 1:
            raise ValueError(f"expected one episode's states [steps], not {np.shape(states.steps)}")
        states = [take(states, number) for number in range(len(states.steps))]
    # `AutoReset` has replaced the last state of an episode with the first of the next.
    last = next((n for n, each in enumerate(states) if each.terminated), len(states) - 1)
    last -= bool(last and not states[last].steps)
    problem, size = states[0].problem, (_WIDTH, _WIDTH * env.size[1] // env.size[0])
    cameras = only_views(env.cameras(problem), ("top", "front"))

    def views(world: World) -> np.ndarray:
        world = jax.device_get(world)
        return np.hstack([*render(world, cameras, env.library.meshes_for(world), size=size)])

    above = [] if problem.pictured is None else [views(problem.pictured)]
    request = "Rebuild the world in the upper row." if above else env.to_case(states[0]).request
    lines, frames = textwrap.wrap(request, 4 * _WIDTH // _FONT), []
    for state in states[: last + 1]:
        said = f"Step {state.steps}. Reward if it ends here: {env.check(state).reward:.2f}"
        frames.append(_captioned(np.vstack([*above, views(state.world)]), [*lines, said]))
    durations = [_STEP_MS] * last + [_PAUSE_MS]
    frames[0].save(path, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _captioned(pixels: np.ndarray, lines: list[str]) -> Image.Image:
    height, width, _ = pixels.shape
    frame = Image.new("RGB", (width, height + _LINE * len(lines) + 2 * _MARGIN), "white")
    frame.paste(Image.fromarray(pixels))
    pen, font = ImageDraw.Draw(frame), ImageFont.load_default(_FONT)
    for number, line in enumerate(lines):
        pen.text((_MARGIN, height + _MARGIN + number * _LINE), line, "black", font)
    return frame
