"""The two networks. They know nothing of a task but its observation's spec.

Axes: B observations, G objects or patches, C channels.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from vwjax.envs.features import OBJECT_FIELDS, features
from vwjax.envs.specs import Bounds
from vwjax.envs.state import EnvObservation
from vwjax.models import native_attention
from vwjax.models.attention import attend

_HEAD_SIZE = 16
_FOUND_WEIGHT = 0.5
_FOCUS = 4  # so that attention over a request's rows sharpens in few updates
_CONTRAST = 4  # brings the pixels' standard deviation near 1
_OCTAVES, _REQUEST_OCTAVES = 2, 4


def encoded(fields: Any, specs: Any, batch_axes: int, octaves: int = _OCTAVES) -> jax.Array:
    """Encodes a tree of fields as one vector for each index of their first axes. A number comes
    with sines and cosines of itself. Pictures are left out."""

    def encode(field: jax.Array, spec: Bounds) -> jax.Array:
        x = features(field, spec)
        x = _with_waves(x, octaves) if jnp.issubdtype(spec.dtype, jnp.floating) else x
        return x.reshape(*field.shape[:batch_axes], -1)

    pairs = zip(jax.tree.leaves(fields), jax.tree.leaves(specs), strict=True)
    varied = ((x, s) for x, s in pairs if not _is_picture(s) and s.minimum < s.maximum)
    return jnp.concatenate([encode(*each) for each in varied], -1)


def _with_waves(x: jax.Array, octaves: int) -> jax.Array:
    phases = x * math.pi * 2.0 ** jnp.arange(octaves)
    return jnp.concatenate([x, jnp.sin(phases), jnp.cos(phases)], -1)


def _is_picture(spec: Bounds) -> bool:
    return spec.dtype == jnp.uint8


def _norm(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)


class _Reader(nn.Module):
    """Sums up the request and the number of actions so far as a vector [B, 2 C]. `found` has
    further features of the request's fields, with the same leading axes."""

    spec: Any
    width: int

    @nn.compact
    def __call__(self, seen: EnvObservation, found: Sequence[jax.Array] = ()) -> jax.Array:
        fields, specs = ((each.request, each.steps) for each in (seen, self.spec))
        width = 2 * self.width

        def read(fields: Any, specs: Any, batch_axes: int) -> jax.Array:
            x = encoded(fields, specs, batch_axes, _REQUEST_OCTAVES)
            more = [_FOUND_WEIGHT * each.reshape(*x.shape[:-1], -1) for each in found]
            return _norm(nn.Dense(width)(jnp.concatenate([x, *more], -1)))

        x = read(fields, specs, 1)
        lengths = {each.shape[:1] for each in jax.tree.leaves(specs[0]) if not _is_picture(each)}
        if len(lengths) == 1 and (count := math.prod(*lengths)) > 1:
            # A request that is a list also has its rows read by shared weights, and attended to.
            rows = read(fields[0], specs[0], 2)
            attention = nn.softmax(_FOCUS * nn.Dense(count)(encoded(fields[1], specs[1], 1)))
            x = x / count + (attention[..., None] * rows).sum(1)
        return _norm(x + nn.Dense(width)(nn.relu(nn.Dense(2 * width)(x))))


def _modulated(x: jax.Array, request: jax.Array) -> jax.Array:
    """Scales and shifts the channels of x [B, ..., C] by the request (FiLM, arXiv:1709.07871)."""
    both = nn.Dense(2 * x.shape[-1])(request) / 2
    scale, shift = jnp.split(jnp.expand_dims(both, range(1, x.ndim - 1)), 2, -1)
    return x * (1 + scale) + shift


class Transformer(nn.Module):
    """A transformer whose tokens are the objects, and one more that sums them up."""

    spec: Any
    width: int
    depth: int

    @nn.compact
    def __call__(self, seen: EnvObservation) -> tuple[jax.Array, jax.Array]:
        """Returns a summary [B, 3 C] and the features of each slot [B, G, C]."""
        width = self.width
        fields, specs = ([getattr(each, n) for n in OBJECT_FIELDS] for each in (seen, self.spec))
        x = _norm(nn.Dense(width)(encoded(fields, specs, 2)))
        request = _Reader(self.spec, width)(seen, self._attended(seen, x))
        x = _modulated(x, request) * seen.active[..., None]
        x = jnp.concatenate([nn.Dense(width)(request)[:, None], x], 1)
        for _ in range(self.depth):
            x += nn.Dense(width)(nn.relu(nn.Dense(width)(_norm(x))))
            heads = nn.Dense(3 * width)(_norm(x)).reshape(*x.shape[:2], -1, _HEAD_SIZE)
            query, key, value = jnp.split(heads, 3, 2)
            key, value = key.swapaxes(1, 2), value.swapaxes(1, 2)
            x += nn.Dense(width)(attend(query, key, value, None, native_attention.available()))
        x = _norm(x + nn.Dense(width)(nn.relu(nn.Dense(2 * width)(_modulated(_norm(x), request)))))
        return jnp.concatenate([request, x[:, 0]], -1), x[:, 1:]

    def _attended(self, seen: EnvObservation, x: jax.Array) -> list[jax.Array]:
        """Lets each word of the request that has the vocabulary of names attend to the objects. As
        in a language model, one embedding serves a word wherever it appears."""
        names, found = self.spec.name, []
        embed = nn.Embed(names.size, self.width, embedding_init=nn.initializers.normal(1))
        keys = embed(seen.name - names.minimum) / self.width**0.5
        for words, spec in zip(
            *map(jax.tree.leaves, (seen.request, self.spec.request)), strict=True
        ):
            if replace(spec, shape=names.shape) == names:
                scores = embed(words.reshape(len(x), -1) - names.minimum) @ keys.mT
                found.append(nn.softmax(scores - 1e4 * ~seen.active[:, None]) @ x)
        return found


class ConvNet(nn.Module):
    """A convolutional network over the top view, stacked with any picture in the request. Each
    layer's kernel is spread twice as wide as the last one's. It never reads the objects."""

    spec: Any
    width: int
    depth: int
    patch: int

    @nn.compact
    def __call__(self, seen: EnvObservation) -> tuple[jax.Array, jax.Array]:
        """Returns a summary [B, 3 C] and the features of each patch [B, G, C], row by row."""
        request, width = _Reader(self.spec, self.width)(seen), self.width
        fields, specs = (jax.tree.leaves((each.views, each.request)) for each in (seen, self.spec))
        pictures = [each for each in zip(fields, specs, strict=True) if _is_picture(each[1])]
        x: Any = sum(nn.Dense(width)(_patches(*each, self.patch)) for each in pictures)
        across = x.shape[1]
        waves = _with_waves(jnp.linspace(-1, 1, across)[:, None], _OCTAVES)
        places = nn.Dense(width)(waves) + nn.Dense(width)(waves)[:, None]
        x = _modulated(nn.relu(x + places / 4), request)
        for layer in range(self.depth):
            x += nn.relu(_Convolution(2 ** (layer % 3))(x))
        x = _modulated(x, request) + _modulated(places[None], request)
        x = (x + nn.Dense(width)(nn.relu(x))).reshape(len(x), -1, width)
        return jnp.concatenate([request, x.max(1)], -1), x


def _patches(views: jax.Array, spec: Bounds, side: int) -> jax.Array:
    """Cuts views [B, V, H, W, 3] into squares [B, H / side, W / side, V side side 3], less their
    mean."""
    rows, _, height, width, _ = views.shape
    x = views.reshape(rows, -1, height // side, side, width // side, side * 3)
    x = x.transpose(0, 2, 4, 1, 3, 5).reshape(rows, height // side, width // side, -1)
    x = features(x, spec)[..., 0]
    return _CONTRAST * (x - x.mean((1, 2), keepdims=True))


class _Convolution(nn.Module):
    """A 3 by 3 convolution whose kernel is stored as a matrix, which is what Muon updates."""

    dilation: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, axes = x.shape[-1], ("NHWC", "HWIO", "NHWC")
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (9 * width, width))
        kernel, dilations = kernel.reshape(3, 3, width, width), (self.dilation,) * 2
        x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, dilations, axes)
        return x + self.param("bias", nn.initializers.zeros, (width,))
