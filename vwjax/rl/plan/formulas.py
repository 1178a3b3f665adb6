"""Estimates a micro-batch's working memory, arithmetic and traffic on one device, by formula."""

from dataclasses import dataclass, replace

from vwjax.models.attention import SCORES_AT_ONCE
from vwjax.models.config import ModelConfig
from vwjax.models.recurrence import RUN_TOKENS
from vwjax.rl.learning.objectives import LOGITS_AT_ONCE
from vwjax.utils.files import JsonObject

MARGIN = 0.2  # the share by which the learner's compiled memory may exceed the estimate

_FLOAT32 = 4
_WORKSPACE_BYTES = 2**24


@dataclass(frozen=True)
class _Stack:
    """A stack of transformer layers, and what one device runs through it."""

    layers: int
    width: int
    attention_width: int  # of the queries, keys and values together
    query_width: int
    heads: int
    mlp_width: int  # of all the experts that a token visits
    tokens: int
    keys: int  # that a token may attend to
    is_causal: bool
    has_gradient: bool

    @property
    def weights_a_token(self) -> int:
        """The number of one layer's weights that a token is multiplied by."""
        matrices = 3 if self.is_causal else 2  # a decoder's MLP is gated
        return self.width * (self.attention_width + self.query_width + matrices * self.mlp_width)

    @property
    def values_a_token(self) -> int:
        """The number of values that a layer keeps of a token for its backward pass."""
        return 8 * self.width + 3 * self.attention_width + 5 * self.mlp_width


@dataclass(frozen=True, kw_only=True)
class MicroBatch:
    """One device's part of a micro-batch."""

    model: ModelConfig
    rows: int
    length: int  # tokens in a whole row
    actions: int  # the policy's own tokens in a row
    images: int  # in a row
    patches: int  # in an image
    itemsize: int
    devices: int
    sequence_shards: int
    remat: bool
    fused_attention: bool
    trains_vision: bool
    parameters: int
    trained_parameters: int

    def working_bytes(self) -> int:
        """Returns the memory of its activations, logits and gathered weights. It leaves out its
        gradient, which is as large as the trained weights."""
        text, total = self.model.text, _WORKSPACE_BYTES
        for stack in self._stacks:
            scores = 0 if self.fused_attention else stack.tokens * stack.heads * stack.keys
            scores = min(scores, SCORES_AT_ONCE) if self.remat else scores
            layer = stack.tokens * stack.values_a_token * self.itemsize + scores * _FLOAT32
            if self.remat or not stack.has_gradient:
                inputs = stack.layers * stack.tokens * stack.width * self.itemsize
                total += layer + inputs * stack.has_gradient
            else:
                total += (stack.layers + 1) * layer
        # The experts' inputs and outputs for a whole sequence, and their gradients.
        total += self._sent_to_experts * (2 * self.itemsize + 3 * _FLOAT32)
        logits = min(self._share(self.actions) * text.vocab_size, LOGITS_AT_ONCE)
        # The embedding, the head and one layer are whole at a time, each with its gradient.
        whole = 2 * text.vocab_size * text.hidden_size + self._gathered_layer
        each = self.itemsize + _FLOAT32 * (self.model.lora is None)
        return total + 3 * logits * _FLOAT32 + whole * each * (self.devices > 1)

    def work(self, has_reference: bool) -> JsonObject:
        """Returns the `flops` of its matrix products and attention, the bytes that those read and
        write, and the bytes that each kind of collective sends."""
        text, shards = self.model.text, self.sequence_shards
        forward = 1 + self.remat + has_reference
        backward = 2 if self.model.lora is None else 1
        flops = traffic = 0
        for stack in self._stacks:
            passes = forward + backward if stack.has_gradient else 1
            attention = 2 * stack.query_width * stack.keys // (1 + stack.is_causal)
            values = stack.tokens * stack.values_a_token + stack.weights_a_token
            flops += passes * stack.layers * 2 * stack.tokens * (stack.weights_a_token + attention)
            traffic += passes * stack.layers * values * self.itemsize
        head = text.vocab_size * text.hidden_size
        flops += (forward + backward) * 2 * self._share(self.actions) * head

        decoder, others = self._stacks[0], (self.devices - 1) / self.devices
        exchanged = decoder.tokens * (decoder.attention_width + decoder.query_width)
        exchanged *= (forward + 1) * text.num_hidden_layers * self.itemsize
        gathered = self.parameters - text.num_hidden_layers * self._kept_experts
        scattered = min(gathered, self.trained_parameters)
        routed = (forward + 1) * text.num_hidden_layers * self._sent_to_experts
        return {
            "flops": flops,
            "memory_traffic_bytes": traffic,
            "collective_bytes": {
                "all_gather": int((forward * gathered + routed) * self.itemsize * others),
                "all_to_all": exchanged * (shards - 1) // shards,
                "psum": int(
                    2 * 2 * text.num_hidden_layers * decoder.width * _FLOAT32 * others
                ),  # norms
                "reduce_scatter": int((scattered + routed) * self.itemsize * others),
            },
        }

    def _share(self, in_a_row: int) -> int:
        return self.rows * in_a_row // self.sequence_shards

    @property
    def _stacks(self) -> tuple[_Stack, ...]:
        """The decoder's attention layers, the vision tower, and any recurrent layers."""
        text, vision = self.model.text, self.model.vision
        queries = text.num_attention_heads * text.head_dim
        decoder = _Stack(
            layers=text.attention_layers,
            width=text.hidden_size,
            attention_width=queries + 2 * text.num_key_value_heads * text.head_dim,
            query_width=queries,
            heads=text.num_attention_heads,
            mlp_width=text.intermediate_size * max(text.num_experts_per_tok, 1),
            tokens=self._share(self.length),
            keys=self.length,
            is_causal=True,
            has_gradient=True,
        )
        tower = _Stack(
            layers=vision.depth,
            width=vision.hidden_size,
            attention_width=3 * vision.hidden_size,
            query_width=vision.hidden_size,
            heads=vision.num_heads,
            mlp_width=vision.intermediate_size,
            tokens=self._share(self.images * self.patches),
            keys=self.patches,
            is_causal=False,
            has_gradient=self.trains_vision,
        )
        if not (sizes := text.recurrent):
            return decoder, tower
        recurrent = replace(
            decoder,
            layers=len(sizes.layers),
            attention_width=sizes.heads * (sizes.channels + sizes.value_size),
            query_width=sizes.heads * sizes.value_size,
            heads=sizes.heads,
            keys=4 * RUN_TOKENS + 3 * sizes.key_size,  # attention to so many costs as much
        )
        return decoder, tower, recurrent

    @property
    def _experts(self) -> int:
        """The number of weights in one layer's experts."""
        text = self.model.text
        return 3 * text.num_experts * text.hidden_size * text.intermediate_size

    @property
    def _kept_experts(self) -> int:
        """The number of a layer's expert weights that stay on the other devices of a sequence."""
        if self.model.text.num_experts % self.sequence_shards:
            return 0
        return self._experts - self._experts // self.sequence_shards

    @property
    def _sent_to_experts(self) -> int:
        """The number of values that a layer gathers for its experts, if they are spread out."""
        return self.rows * self.length * self.model.text.hidden_size * bool(self._kept_experts)

    @property
    def _gathered_layer(self) -> int:
        return self._stacks[0].weights_a_token + self._experts - self._kept_experts
