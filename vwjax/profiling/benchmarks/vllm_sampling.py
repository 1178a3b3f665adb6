"""Times the in-process sampler beside a real vLLM server, on the same prompts and weights.

Each round has new prompts, and starts with the caches as empty as new weights leave them.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vwjax.agent.loop import EpisodeBatch
from vwjax.native import core_numbers
from vwjax.profiling.benchmarks.timing import BenchmarkLine, Timing, comparison
from vwjax.rl.learning.network import flat, joined
from vwjax.rl.learning.placement import to_host
from vwjax.rl.learning.work import OPERATIONS, share_of_peak
from vwjax.rl.prompts import Prompt
from vwjax.rl.run.export import merged, write_model
from vwjax.rl.sampling.engine import sampler_of
from vwjax.rl.sampling.policy import TokenSampler
from vwjax.rl.sampling.vllm.pool import Pool
from vwjax.rl.sampling.vllm.process import LocalProcess, gpus_of, python_of, server_flags
from vwjax.rl.sampling.vllm.sampler import VllmSampler
from vwjax.rl.sampling.vllm.server import OPEN_REQUESTS, Release, Server
from vwjax.rl.training import Run
from vwjax.utils.settings import with_overrides
from vwjax.utils.stopwatch import Stopwatch

_SERVERS = {"eager": ["--enforce-eager"], "compiled": []}  # flags; both get merged adapters


class _Round(NamedTuple):
    seconds: float
    tokens: int  # of all the replies
    operations: int


def beside_vllm(case: str, run: Run, steps: int, count: int, environment: Path) -> BenchmarkLine:
    """Times `steps` rounds, each with a group of replies to `count` prompts."""
    config = run.tasks.config
    grpo, weights = config.grpo, joined(run.state.weights, run.trainer.learner.frozen)
    cases = run.tasks.cases("rl", 0, (steps + 1) * count)
    episodes = EpisodeBatch(cases, config.episode, Stopwatch()).episodes
    prompts = list(map(run.assembly.prompter.latest, episodes))
    rounds = [prompts[at : at + count] for at in range(0, len(prompts), count)]

    def sample(own: Sequence[Prompt], sampler: Callable[[], TokenSampler]) -> _Round:
        asked = [prompt for prompt in own for _ in range(grpo.group_size)]
        limits, seeds = [config.max_reply_tokens] * len(asked), [(n, 0) for n in range(len(asked))]
        begun, before = time.perf_counter(), OPERATIONS.total
        answers = sampler().sample(asked, limits, seeds)
        tokens = sum(len((a.result() if isinstance(a, Future) else a).tokens) for a in answers)
        return _Round(time.perf_counter() - begun, tokens, OPERATIONS.total - before)

    def in_process(own: Sequence[Prompt]) -> _Round:
        made = (run.assembly, weights, grpo.temperature, np.random.default_rng(0), grpo.group_size)
        return sample(own, lambda: sampler_of(*made))

    # The same draws are made twice, so that the second time compiles nothing.
    compiling, ours = ([in_process(own) for own in rounds[1:]] for _ in range(2))
    theirs = {}
    for name in _SERVERS:
        with _served(run, environment, name) as with_new_weights:
            theirs[name] = [sample(own, with_new_weights()) for own in rounds][1:]
    best = min(theirs, key=lambda name: _ms(theirs[name]))
    seconds, tokens, operations = map(sum, zip(*ours, strict=True))
    timing = Timing(_ms(ours), max(sum(each.seconds for each in compiling) - seconds, 0))
    unit = f"ms per {count * grpo.group_size} replies"
    return comparison(case, timing, Timing(_ms(theirs[best])), unit, f"vLLM ({best})") | {
        "share_of_peak": share_of_peak(operations, seconds, config.learner.dtype),
        "tokens": tokens,
        "baseline_tokens": sum(each.tokens for each in theirs[best]),
        "baseline_trials": {name: round(_ms(each)) for name, each in theirs.items()},
    }


def _ms(rounds: Sequence[_Round]) -> float:
    return 1e3 * statistics.fmean(each.seconds for each in rounds)


@contextmanager
def _served(
    run: Run, environment: Path, name: str
) -> Iterator[Callable[[], Callable[[], TokenSampler]]]:
    """Starts a server. What it yields reloads the weights, and returns a maker of samplers."""
    config, model = run.tasks.config, run.assembly.network.config
    trained, frozen = (
        {place: to_host(array) for place, array in flat(weights).items()}
        for weights in (run.state.weights, run.trainer.learner.frozen)
    )
    whole = (
        merged(frozen.items(), trained, model.lora.scale)
        if model.lora
        else (frozen | trained).items()
    )
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(OPEN_REQUESTS) as threads:
        write_model(weights := Path(folder, "model"), run.assembly, whole, config.learner.dtype)
        # A CPU build is fastest with the cores to itself, as it has them here.
        cores = ",".join(map(str, core_numbers()))
        variables = {"VLLM_CPU_OMP_THREADS_BIND": cores, "OMP_WAIT_POLICY": "ACTIVE"}
        config = with_overrides(config, {"vllm": {"arguments": _SERVERS[name]}})
        flags = ["--model", str(weights), *server_flags(config, replace(model, lora=None))]
        gpus, log = gpus_of(config.vllm, 0), Path(folder, "server.log")
        process = LocalProcess(python_of(environment), flags, gpus, log, variables=variables)
        with closing(Pool([Server(config.vllm, process)], retries=0)) as pool:
            pool.start()
            sampler = VllmSampler(pool, threads, run.assembly.chat, config.grpo.temperature)

            def with_new_weights() -> Callable[[], TokenSampler]:
                pool.publish(
                    Release(str(time.time()), weights, False, bool(model.text.num_experts))
                )
                return lambda: sampler

            yield with_new_weights
