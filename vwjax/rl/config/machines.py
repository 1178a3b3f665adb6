"""How the learner and vLLM use the hardware."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from vwjax.models.execution import DtypeName
from vwjax.utils.settings import Settings

_Url = Annotated[str, Field(pattern=r"^https?://[^/\s]+/?$")]


class LearnerSettings(Settings):
    dtype: DtypeName = "float32"
    """Of the arithmetic, the sampler's too. Trained weights are always kept in float32."""
    remat: bool = False
    """Recomputes each layer in the backward pass. Large models and long episodes need it."""
    fused_attention: bool = True
    """cuDNN's on a GPU in bfloat16, and vwjax's C++ kernel on a CPU."""
    share_prefixes: bool = True
    """Reads the tokens that episodes begin with in common once, in trees of up to `pack_tokens`
    tokens, or 4,096 without packing."""
    vision_cache_mb: int = Field(default=1024, ge=0)
    """Host memory for what a frozen vision tower has made of each image. 0 keeps nothing."""
    pack_tokens: int = Field(default=0, ge=0)
    """Packs episodes into rows of this many tokens. A longer one has a row to itself."""
    sequence_shards: int = Field(default=1, ge=1)
    """Devices that share each row's tokens. It must divide the devices and the attention heads."""


class VllmSettings(Settings):
    """With `urls` or an `environment`, vLLM samples in place of this process."""

    urls: tuple[_Url, ...] = ()
    """Of running servers, such as http://127.0.0.1:8000. They must see the run's folder."""
    environment: Path | None = None
    """Without `urls`, starts servers from this Python environment, which has vLLM."""
    servers: int = Field(default=1, ge=1)
    """To start."""
    tensor_parallel: int = Field(default=1, ge=1)
    """GPUs for each of them."""
    gpu_share: float = Field(default=0.3, gt=0, lt=1)
    """Of each of those GPUs' memory. The learner has the rest."""
    gpus: tuple[str, ...] = ()
    """Their own, as CUDA_VISIBLE_DEVICES names them. By default they share the learner's."""
    ports: tuple[Annotated[int, Field(ge=1, le=65535)], ...] = ()
    """One for each. By default, any that are free."""
    arguments: tuple[str, ...] = ()
    """More flags for them."""
    in_flight: int = Field(default=256, ge=1)
    """Requests at once, for each server."""
    timeout_s: float = Field(default=900, gt=0)
    """That a server may stay silent during a reply or a sync, or take to start or come back."""
    retries: int = Field(default=3, ge=0)
    max_error: float | None = Field(default=None, gt=0)
    """Between sampler's and learner's log-probabilities on the probe. With neither this nor
    `max_kl`, it is 0.001 in float32."""
    max_kl: float | None = Field(default=None, gt=0)
    """The same for their mean KL. With neither, it is 0.01 in bfloat16."""

    @property
    def is_used(self) -> bool:
        return bool(self.urls or self.environment)
