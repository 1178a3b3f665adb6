"""A model's dimensions, named as in a Hugging Face `config.json`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class VisionConfig:
    """What every vision tower has. Each tower's module adds the rest."""

    depth: int
    hidden_size: int
    intermediate_size: int
    num_heads: int
    out_hidden_size: int
    patch_size: int = 16

    @property
    def token_side(self) -> int:
        """The number of pixels along one side of an image token."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class RecurrentConfig:
    """The layers that keep a state of fixed size in place of every token's key and value."""

    layers: tuple[int, ...]
    key_heads: int
    heads: int
    key_size: int
    value_size: int
    window: int  # the tokens that its convolution reads

    @property
    def channels(self) -> int:
        """The size of one head's query, key and value together."""
        return 2 * self.key_size + self.value_size


@dataclass(frozen=True, kw_only=True)
class TextConfig:
    vocab_size: int
    hidden_size: int
    intermediate_size: int  # of the dense MLP, or of one expert
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int = 32
    mrope_section: tuple[int, int, int] = (6, 5, 5)  # frequencies of time, row and column
    rope_theta: float = 10_000.0
    partial_rotary_factor: float = 1.0
    rms_norm_eps: float = 1e-6
    qk_norm: bool = True
    num_experts: int = 0  # none in a dense model
    num_experts_per_tok: int = 0
    recurrent: RecurrentConfig | None = None

    @property
    def recurrent_layers(self) -> tuple[int, ...]:
        return self.recurrent.layers if self.recurrent else ()

    @property
    def attention_layers(self) -> int:
        return self.num_hidden_layers - len(self.recurrent_layers)


@dataclass(frozen=True)
class Lora:
    rank: int
    alpha: float

    @property
    def scale(self) -> float:
        return self.alpha / self.rank


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    family: str  # its key in `families.FAMILIES`
    text: TextConfig
    vision: VisionConfig
    image_token_id: int
    tie_word_embeddings: bool = False
    lora: Lora | None = None
