"""How an encoder is fine-tuned."""

from typing import Literal

from pydantic import Field

from vwjax.retriever.index import DEFAULT_ENCODER
from vwjax.utils.settings import Settings

RECORD = "retriever.json"  # beside a tuned encoder


class TuningConfig(Settings):
    version: Literal[1] = 1
    """Version of the config format."""
    data: str = "builtin"
    """Dataset whose asset cards are trained on: builtin, vwe-bench, hf://OWNER/NAME or a folder."""
    encoder: str = DEFAULT_ENCODER
    """Hub name or folder of the sentence-transformers model to start from."""
    loss: Literal["eco", "infonce"] = "eco"
    """Training loss. eco is InfoNCE plus hinge terms that keep exact matches above near misses, and
    those above wrong kinds."""
    temperature: float = Field(default=0.05, gt=0)
    """Temperature that cosine similarities are divided by."""
    margin: float = Field(default=0.5, ge=0)
    """Margin of each hinge term, in cosine similarity divided by the temperature."""
    eco_weight: float = Field(default=10.0, ge=0)
    """Weight of the hinge terms."""
    learning_rate: float = Field(default=5e-5, gt=0)
    """Peak learning rate."""
    steps: int = Field(default=300, ge=1)
    """Number of training steps."""
    batch: int = Field(default=16, ge=1)
    """Number of cards in a step. Each comes with two hard negatives, and each of the three with a
    query."""
    freeze_embeddings: bool = True
    """Do not train the word embeddings, so that synonyms which training never sees stay where they
    are."""
    gradient_checkpointing: bool = False
    """Recompute activations in the backward pass to save memory."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seed for the training queries and their order."""
