"""Keeps vLLM servers on the learner's weights, which reach them by memory or by disk.

Each server belongs to one process of the run: the one that started it, or whose share of the URLs
it is in.
"""

import itertools
import shutil
import uuid
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np

from vwjax.models.hf_weights import save_to_disk, write_adapter
from vwjax.rl.assembly import Assembly
from vwjax.rl.learning.learner import Learner
from vwjax.rl.learning.network import Weights, flat, joined
from vwjax.rl.learning.placement import to_host
from vwjax.rl.learning.rows import TokenRow, row_of
from vwjax.rl.run.export import write_model
from vwjax.rl.sampling.team import Team
from vwjax.rl.sampling.vllm import probe
from vwjax.rl.sampling.vllm.memory_files import MemoryFiles
from vwjax.rl.sampling.vllm.pool import Pool
from vwjax.rl.sampling.vllm.process import LocalProcess, gpus_of, python_of, server_flags
from vwjax.rl.sampling.vllm.sampler import VllmSampler
from vwjax.rl.sampling.vllm.server import OPEN_REQUESTS, Release, Server
from vwjax.rl.tasks import Tasks


class VllmEngine:
    def __init__(
        self,
        assembly: Assembly,
        learner: Learner,
        tasks: Tasks,
        folder: Path,
        team: Team | None = None,
    ) -> None:
        self._assembly, self._learner, self._tasks = assembly, learner, tasks
        self._config, self._team = assembly.config, team or Team()
        settings, rank = self._config.vllm, self._team.rank
        self._urls = [settings.urls[n] for n in self._team.share(len(settings.urls))]
        self.test_batch = OPEN_REQUESTS * (len(self._urls) or settings.servers)
        self._threads = ThreadPoolExecutor(self.test_batch)
        self._pool = Pool([], settings.retries)
        self._limits = probe.limits_of(self._config)
        self._memory = MemoryFiles()
        is_in_memory = settings.starts_servers and settings.weights_through == "memory"
        self._save = self._memory.save if is_in_memory else save_to_disk
        # Memory is a machine's own, and the disk is shared.
        self._writes = is_in_memory or not rank
        self._logs = folder.resolve() / (f"rank-{rank}" if rank else "")
        self._weights = (self._logs if is_in_memory else folder.resolve()) / "weights"
        # A server may outlive a run, so a version must not repeat one of an earlier invocation.
        self._invocation, self._syncs = self._team.gathered(uuid.uuid4().hex[:8])[0], 0

    def __enter__(self) -> Self:
        try:
            with self._team.together():
                self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()
        self._threads.shutdown(wait=False)
        self._remove_weights()

    def sampler(
        self, temperature: float, random: np.random.Generator, group_size: int
    ) -> VllmSampler:
        key = int(random.integers(2**31))
        return VllmSampler(self._pool, self._threads, self._assembly.chat, temperature, key)

    def load(self, weights: Weights) -> dict[str, float]:
        model, dtype = self._assembly.network.config, self._config.learner.dtype
        self._syncs += 1
        version = f"{self._invocation}-{self._syncs}"
        folder = self._weights / version
        sent = weights if model.lora else joined(weights, self._learner.frozen)
        tensors = ((place, to_host(array.astype(dtype))) for place, array in flat(sent).items())

        with self._team.together():
            try:
                if self._writes and model.lora:
                    write_adapter(folder, model, tensors, None, self._save)
                elif self._writes:
                    write_model(folder, self._assembly, tensors, dtype, self._save)
            finally:
                deque(tensors, maxlen=0)  # gathering each one needs every process
        release = Release(version, folder, bool(model.lora), bool(model.text.num_experts))
        with self._team.together():
            answered = self._team.gathered(self._publish(release))
        self._remove_weights(but=folder)
        rows = list(itertools.chain(*answered))
        probed = probe.compare(rows, self._learner, weights, self._limits)
        return probed | {"retries": sum(self._team.gathered(self._pool.retried))}

    def _start(self) -> None:
        settings = self._config.vllm
        self._logs.mkdir(parents=True, exist_ok=True)
        self._remove_weights()
        sources = self._urls if settings.urls else self._processes()
        servers = [Server(settings, source) for source in sources]
        self._pool = Pool(servers, settings.retries)
        self._pool.start()
        self._probe = probe.probe_prompt(self._tasks, self._assembly.prompter)

    def _processes(self) -> list[LocalProcess]:
        config = self._config
        assert config.vllm.environment
        python = python_of(config.vllm.environment)
        base = self._assembly.base()
        flags = ["--model", str(base), *server_flags(config, self._assembly.network.config)]
        return [
            LocalProcess(
                python, flags, gpus_of(config.vllm, n), self._logs / f"server-{n}.log", port
            )
            for n, port in enumerate(config.vllm.ports or [None] * config.vllm.servers)
        ]

    def _publish(self, release: Release) -> list[TokenRow]:
        if self._config.vllm.urls and not self._urls:
            return []
        homes = self._pool.publish(release)
        sampler = VllmSampler(self._pool, self._threads, self._assembly.chat, probe.TEMPERATURE)
        limit = max(min(probe.TOKENS, self._config.max_episode_tokens - self._probe.length), 1)
        request = sampler.request(self._probe, limit, stops=False)
        replies = self._threads.map(lambda home: dict(self._pool.generate(home, request, 1)), homes)
        return [row_of(self._probe, [reply[0]]) for reply in replies]

    def _remove_weights(self, but: Path | None = None) -> None:
        if self._writes:
            for folder in set(self._weights.glob("*")) - {but} if but else [self._weights]:
                shutil.rmtree(folder, ignore_errors=True)
            self._memory.free_unlinked()
