"""Times the verifier's JAX kernels, with compilation apart, and writes a trace for Perfetto.

`vwjax profile verify` does this at several sizes, against the machine's ceilings.
"""

import time
import timeit

import jax

from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.data import generate_case
from vwjax.sim import stack_worlds
from vwjax.verifier import stack_criteria, verify

cases = [generate_case(index, objects=28) for index in range(256)]
episodes = run_episodes(cases, OraclePolicy(), EpisodeSettings(views=(), room=4))
initial, final = (stack_worlds([each.worlds[turn] for each in episodes]) for turn in (0, -1))
inputs = jax.device_put((initial, final, stack_criteria([case.criteria for case in cases])))

start = time.perf_counter()
kernel = jax.jit(jax.vmap(verify)).lower(*inputs).compile()
print(f"Compiled in {time.perf_counter() - start:.1f} s")

# JAX returns before the work is done, so a timing must wait for the result.
seconds = min(timeit.repeat(lambda: jax.block_until_ready(kernel(*inputs)), number=1, repeat=10))
print(
    f"{len(cases) / seconds:,.0f} worlds a second; mean reward {kernel(*inputs).reward.mean():.2f}"
)
print(f"Temporary memory: {kernel.memory_analysis().temp_size_in_bytes / 2**20:.1f} MiB")

with jax.profiler.trace("runs/trace", create_perfetto_trace=True):
    jax.block_until_ready(kernel(*inputs))
print("Open the perfetto_trace.json.gz under runs/trace in Perfetto")
