"""Steps a second of our environments and of Jumanji's BinPack, under random legal actions.

Install `jumanji` and `dm-tree`, and run `python -m tests.envs.beside_jumanji`.
"""

import jax
import jax.numpy as jnp
import jumanji

import vwjax
from vwjax.profiling.benchmarks.timing import time_calls

WORLDS, STEPS = 4096, 4


def timed(name, init, step, worlds=WORLDS):
    def play(state, key):
        return jax.lax.scan(lambda s, k: (step(s, k), None), state, jax.random.split(key, STEPS))[0]

    keys = jax.random.split(jax.random.key(0), worlds)
    states = jax.jit(jax.vmap(init))(keys)
    program = jax.jit(jax.vmap(play)).lower(states, keys).compile()
    (timing,), memory = time_calls(lambda: program(states, keys)), program.memory_analysis()
    parts = ("argument", "output", "temp")
    megabytes = sum(getattr(memory, f"{part}_size_in_bytes") for part in parts) / 1e6
    rate = worlds * STEPS / timing.ms * 1e3
    print(f"{name}, {worlds} worlds: {rate:,.0f} steps/s, {megabytes:,.0f} MB")


def ours(name, worlds=WORLDS, **options):
    env = vwjax.make(name, **options)
    timed(f"{name} {options}", env.init, lambda s, k: env.step(s, env.random_action(k, s)), worlds)


def bin_pack():
    env = jumanji.make("BinPack-v2")

    def step(state, key):
        flat = jax.random.categorical(key, jnp.log(state.action_mask.ravel()))
        return env.step(state, jnp.stack(jnp.divmod(flat, state.action_mask.shape[1])))[0]

    timed("BinPack-v2", lambda key: env.reset(key)[0], step)


if __name__ == "__main__":
    ours("Edit-v1")
    ours("Edit-v1", 10 * WORLDS)
    ours("Place-v2")
    bin_pack()
