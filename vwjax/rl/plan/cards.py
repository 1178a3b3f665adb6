"""GPUs that XLA can compile for without one being present.

This is the only module that touches JAX's private names. Nothing is autotuned without a device, so
workspaces and the choice of matmul kernels may differ on a real card.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

import jax
from jax._src.cudnn import fused_attention_stablehlo
from jax.experimental import topologies

from vwjax.utils.extras import check_installed
from vwjax.utils.overriding import overriding

CardName = Literal["h100", "h200", "a100-80"]
_CUDNN = (9, 12)  # the oldest that the `cuda` extra installs


@dataclass(frozen=True, kw_only=True)
class Card:
    """An SXM card's facts, from NVIDIA's data sheets."""

    name: str
    generation: int  # the major compute capability
    cores: int
    clock_ghz: float
    memory_gb: int
    memory_bytes_per_s: float
    link_bytes_per_s: float  # of NVLink, in one direction
    flops: float  # dense, in bfloat16

    def devices(self, count: int) -> list[jax.Device]:
        """Returns devices that can be compiled for, but not run."""
        check_installed("jax_cuda13_plugin", "compile")
        return topologies.get_topology_desc(
            self.name, "cuda", target_config=self._target(), topology=f"1x1x{count}"
        ).devices

    def _target(self) -> str:
        is_hopper = self.generation == 9
        shared = 233_472 if is_hopper else 167_936
        return f"""
            gpu_device_info {{
              name: "{self.name}"
              cuda_compute_capability {{
                major: {self.generation} {"feature_extension: ACCELERATED_FEATURES" * is_hopper}
              }}
              core_count: {self.cores} fpus_per_core: {128 if is_hopper else 64}
              clock_rate_ghz: {self.clock_ghz}
              device_memory_size: {self.memory_gb * 10**9}
              memory_bandwidth: {int(self.memory_bytes_per_s)}
              l2_cache_size: {(50 if is_hopper else 40) * 2**20}
              shared_memory_per_core: {shared} shared_memory_per_block_optin: {shared - 1024}
              shared_memory_per_block: 49152
              threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
              registers_per_block_limit: 65536 registers_per_core_limit: 65536
              block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
              thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
              driver_version: "13.0.0" runtime_version: "13.0.0" cub_version: "3.1.2"
              dnn_version: "{_CUDNN[0]}.{_CUDNN[1]}.0"
              device_interconnect_info {{ active_links: {18 if is_hopper else 12} }}
            }}
            platform_name: "CUDA"
            device_description_str: "{self.name}"
            dnn_version_info {{ major: {_CUDNN[0]} minor: {_CUDNN[1]} }}
            runtime_version {{ major: 13 minor: 0 }}
        """


@contextmanager
def assuming_cudnn() -> Iterator[None]:
    """Lets JAX trace cuDNN's attention with no cuDNN and no card. `network_of` has already asked
    what the card can do."""
    version = 10_000 * _CUDNN[0] + 100 * _CUDNN[1]
    with (
        overriding(fused_attention_stablehlo, "check_cudnn_version", lambda: version),
        overriding(fused_attention_stablehlo, "check_compute_capability", lambda _: True),
    ):
        yield


_H100 = Card(
    name="NVIDIA H100 80GB HBM3",
    generation=9,
    cores=132,
    clock_ghz=1.98,
    memory_gb=80,
    memory_bytes_per_s=3.35e12,
    link_bytes_per_s=450e9,
    flops=989e12,
)
CARDS: dict[CardName, Card] = {
    "h100": _H100,
    "h200": replace(_H100, name="NVIDIA H200", memory_gb=141, memory_bytes_per_s=4.8e12),
    "a100-80": Card(
        name="NVIDIA A100-SXM4-80GB",
        generation=8,
        cores=108,
        clock_ghz=1.41,
        memory_gb=80,
        memory_bytes_per_s=2.039e12,
        link_bytes_per_s=300e9,
        flops=312e12,
    ),
}
