"""How the learner and vLLM use the hardware."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from vwjax.models.execution import DtypeName
from vwjax.utils.settings import Settings

_Url = Annotated[str, Field(pattern=r"^https?://[^/\s]+/?$")]


class LearnerSettings(Settings):
    """How the learner computes, and how it spreads its work over devices."""

    dtype: DtypeName = "float32"
    """Precision of the learner's and the sampler's arithmetic. Trained weights are always stored in
    float32."""
    remat: bool = False
    """Recompute each layer in the backward pass to save memory. Large models and long episodes need
    this."""
    fused_attention: bool = True
    """Use a fused attention kernel: cuDNN's on a GPU in bfloat16, and vwjax's own on a CPU."""
    share_prefixes: bool = True
    """Read a prefix that several episodes share only once, such as a group's prompt."""
    vision_cache_mb: int = Field(default=1024, ge=0)
    """Host memory for caching a frozen vision tower's image features, in MiB. 0 turns the cache
    off."""
    pack_tokens: int = Field(default=0, ge=0)
    """Pack several episodes into rows of this many tokens. A longer episode gets a row of its own,
    and 0 turns packing off."""
    sequence_shards: int = Field(default=1, ge=1)
    """Number of devices that share each row's tokens. It must divide both the number of devices and
    the number of attention heads."""


class VllmSettings(Settings):
    """Sampling on vLLM servers. It is used if urls or environment is set."""

    urls: tuple[_Url, ...] = ()
    """Addresses of running servers, such as http://127.0.0.1:8000. They must be able to read the
    run's folder."""
    environment: Path | None = None
    """Python environment that has vLLM. If urls is empty, vwjax starts servers from it."""
    servers: int = Field(default=1, ge=1)
    """Number of servers that each process of the run starts."""
    tensor_parallel: int = Field(default=1, ge=1)
    """Number of GPUs for each server."""
    gpu_share: float = Field(default=0.3, gt=0, lt=1)
    """Share of each GPU's memory that a server takes. The learner has the rest."""
    gpus: tuple[str, ...] = ()
    """GPUs for the servers, as CUDA_VISIBLE_DEVICES names them. The learner gets the others. By
    default they share the learner's."""
    ports: tuple[Annotated[int, Field(ge=1, le=65535)], ...] = ()
    """Port for each server. By default, any free ports."""
    arguments: tuple[str, ...] = ()
    """Extra command-line flags for the servers."""
    weights_through: Literal["memory", "disk"] = "memory"
    """How new weights reach the servers that vwjax starts: in shared memory, or in the run's
    folder. Those at urls always read the folder."""
    timeout_s: float = Field(default=900, gt=0)
    """Seconds that a server may take to start, to load weights or to send more of a reply."""
    retries: int = Field(default=3, ge=0)
    """Number of times that a failed request is tried again before the run stops."""
    max_error: float | None = Field(default=None, gt=0)
    """Largest allowed difference between the sampler's and the learner's log-probabilities on a
    probe prompt. If neither this nor max_kl is set, it is 0.001 in float32."""
    max_kl: float | None = Field(default=None, gt=0)
    """Largest allowed mean KL divergence on that prompt. If neither limit is set, it is 0.01 in
    bfloat16."""

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, table: object) -> object:
        """Drops a key that stored configs have, and that never changed a result."""
        if isinstance(table, dict):
            return {key: value for key, value in table.items() if key != "in_flight"}
        return table

    @property
    def is_used(self) -> bool:
        return bool(self.urls or self.environment)

    @property
    def starts_servers(self) -> bool:
        return self.is_used and not self.urls
