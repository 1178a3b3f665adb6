"""How an encoder is fine-tuned."""

from typing import Literal

from pydantic import Field

from vwjax.retriever.index import DEFAULT_ENCODER
from vwjax.utils.settings import Settings

RECORD = "retriever.json"  # beside a tuned encoder


class TuningConfig(Settings):
    version: Literal[1] = 1
    """Of this format."""
    data: str = "builtin"
    """Whose cards to train on: builtin, vwe-bench, hf://OWNER/NAME or a folder."""
    encoder: str = DEFAULT_ENCODER
    """A sentence-transformers model, by its Hub name or folder."""
    loss: Literal["eco", "infonce"] = "eco"
    """eco is InfoNCE plus the hinge chain."""
    temperature: float = Field(default=0.05, gt=0)
    margin: float = Field(default=0.5, ge=0)
    """Of each hinge, in cosines over the temperature."""
    eco_weight: float = Field(default=10.0, ge=0)
    learning_rate: float = Field(default=5e-5, gt=0)
    steps: int = Field(default=300, ge=1)
    batch: int = Field(default=16, ge=1)
    """Cards a step. Each brings a G1 and a G2, and all three bring a query."""
    freeze_embeddings: bool = True
    """Keeps the word embeddings, so that synonyms which training never sees stay where they are."""
    gradient_checkpointing: bool = False
    seed: int = Field(default=0, ge=0, lt=2**31)
