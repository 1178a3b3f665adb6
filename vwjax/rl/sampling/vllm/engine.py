"""Keeps vLLM servers on the learner's weights, which reach them by memory or by disk."""

import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np

from vwjax.models.hf_weights import save_to_disk, write_adapter
from vwjax.rl.assembly import Assembly
from vwjax.rl.learning.cluster import from_leader, is_leader
from vwjax.rl.learning.learner import Learner
from vwjax.rl.learning.network import Weights, flat, joined
from vwjax.rl.learning.placement import to_host
from vwjax.rl.learning.rows import TokenRow, row_of
from vwjax.rl.run.export import write_model
from vwjax.rl.sampling.vllm import probe
from vwjax.rl.sampling.vllm.memory_files import MemoryFiles
from vwjax.rl.sampling.vllm.pool import Pool
from vwjax.rl.sampling.vllm.process import LocalProcess, gpus_of, python_of, server_flags
from vwjax.rl.sampling.vllm.sampler import VllmSampler
from vwjax.rl.sampling.vllm.server import Release, Server
from vwjax.rl.tasks import Tasks


class VllmEngine:
    def __init__(self, assembly: Assembly, learner: Learner, tasks: Tasks, folder: Path) -> None:
        self._assembly, self._learner, self._tasks = assembly, learner, tasks
        self._config, self._folder = assembly.config, folder.resolve()
        settings = self._config.vllm
        self.test_batch = settings.in_flight * (len(settings.urls) or settings.servers)
        self._threads = ThreadPoolExecutor(self.test_batch)
        self._pool = Pool([], settings.retries)
        self._limits = probe.limits_of(self._config)
        self._memory = MemoryFiles()
        is_in_memory = settings.starts_servers and settings.weights_through == "memory"
        self._save = self._memory.save if is_in_memory else save_to_disk
        # A server may outlive a run, so a version must not repeat one of an earlier invocation.
        self._invocation, self._syncs = uuid.uuid4().hex[:8], 0

    def __enter__(self) -> Self:
        try:
            from_leader(self._start)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()
        self._threads.shutdown(wait=False)
        if is_leader():
            self._remove_weights()

    def sampler(
        self, temperature: float, random: np.random.Generator, group_size: int
    ) -> VllmSampler:
        return VllmSampler(self._pool, self._threads, self._assembly.chat, temperature)

    def load(self, weights: Weights) -> dict[str, float]:
        model, dtype = self._assembly.network.config, self._config.learner.dtype
        self._syncs += 1
        version = f"{self._invocation}-{self._syncs}"
        folder = self._folder / "weights" / version
        sent = weights if model.lora else joined(weights, self._learner.frozen)
        tensors = ((place, to_host(array.astype(dtype))) for place, array in flat(sent).items())
        if model.lora:
            from_leader(lambda: write_adapter(folder, model, tensors, None, self._save), tensors)
        else:
            from_leader(
                lambda: write_model(folder, self._assembly, tensors, dtype, self._save), tensors
            )
        release = Release(version, folder, bool(model.lora), bool(model.text.num_experts))
        rows = from_leader(lambda: self._publish(release))
        probed = probe.compare(rows, self._learner, weights, self._limits)
        return probed | {"retries": self._pool.retried}

    def _start(self) -> None:
        settings = self._config.vllm
        self._folder.mkdir(exist_ok=True)
        self._remove_weights()
        servers = [Server(settings, source) for source in settings.urls or self._processes()]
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
                python, flags, gpus_of(config.vllm, n), self._folder / f"server-{n}.log", port
            )
            for n, port in enumerate(config.vllm.ports or [None] * config.vllm.servers)
        ]

    def _publish(self, release: Release) -> list[TokenRow]:
        homes = self._pool.publish(release)
        for earlier in set(release.folder.parent.iterdir()) - {release.folder}:
            shutil.rmtree(earlier)
        self._memory.free_unlinked()
        sampler = VllmSampler(self._pool, self._threads, self._assembly.chat, probe.TEMPERATURE)
        limit = max(min(probe.TOKENS, self._config.max_episode_tokens - self._probe.length), 1)
        request = sampler.request(self._probe, limit, stops=False)
        replies = self._threads.map(lambda home: list(self._pool.generate(home, request, 1)), homes)
        return [row_of(self._probe, reply) for reply in replies]

    def _remove_weights(self) -> None:
        shutil.rmtree(self._folder / "weights", ignore_errors=True)
        self._memory.free_unlinked()
