"""Evaluates a small JAX function with NumPy, so that a new shape of input compiles nothing.

A loss of whole episodes meets a new length at nearly every episode. XLA would compile a program for
each, and padding would change what the loss's own `mean` or `len` gives.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal
from scipy import special


def traced_for_host(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Traces a function, and returns one that gives the same results for inputs of those shapes."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    structure = jax.tree.structure(shapes)

    @np.errstate(all="ignore")  # JAX also gives NaN in silence, as in the unused side of a `where`
    def evaluate(*inputs: Any) -> Any:
        return jax.tree.unflatten(structure, _evaluate(program, *jax.tree.leaves(inputs)))

    return evaluate


def _evaluate(program: ClosedJaxpr, *inputs: Any) -> list[np.ndarray]:
    jaxpr = program.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *inputs], strict=True))

    def read(atom: Any) -> np.ndarray:
        return np.asarray(atom.val if isinstance(atom, Literal) else values[atom], atom.aval.dtype)

    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        operands = list(map(read, equation.invars))
        if name in _CALLS:
            found = _evaluate(params[_CALLS[name]], *operands)
        elif name in _ELEMENTWISE:
            found = _ELEMENTWISE[name](*operands)
        elif name in _WITH_PARAMETERS:
            found = _WITH_PARAMETERS[name](*operands, **params)
        else:  # JAX compiles this one operation for each shape
            found = equation.primitive.bind(*operands, **params)
        listed = found if equation.primitive.multiple_results else [found]
        values.update(zip(equation.outvars, listed, strict=True))
    return list(map(read, jaxpr.outvars))


def _broadcast(x: np.ndarray, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    new_axes = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, new_axes), shape)


def _iota(*, shape: Any, dimension: int, **_: Any) -> np.ndarray:
    return np.indices(shape)[dimension]


def _slice(x: np.ndarray, *, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    return x[*map(slice, start_indices, limit_indices, strides or [1] * x.ndim)]


def _window(shape: Any, starts: Any, sizes: Any) -> tuple[slice, ...]:
    """Returns the slices of a window, which XLA moves so that it lies within the array."""
    first = np.clip(starts, 0, np.subtract(shape, sizes))
    return tuple(map(slice, first, first + sizes))


def _update_window(x: np.ndarray, update: np.ndarray, *starts: np.ndarray) -> np.ndarray:
    x = x.copy()
    x[_window(x.shape, starts, update.shape)] = update
    return x


def _pad(x: np.ndarray, value: np.ndarray, *, padding_config: Any) -> np.ndarray:
    """Pads as XLA does: also between elements, and a negative amount crops."""
    for axis, (low, high, between) in enumerate(padding_config):
        x = np.insert(x, np.repeat(np.arange(1, x.shape[axis]), between), value, axis)
        x = np.insert(x, [0] * low + [x.shape[axis]] * high, value, axis)
        x = x.take(range(max(-low, 0), x.shape[axis] + min(high, 0)), axis)
    return x


def _dot(a: np.ndarray, b: np.ndarray, *, dimension_numbers: Any, **_: Any) -> np.ndarray:
    (summed_a, summed_b), (batch_a, batch_b) = dimension_numbers
    shared = dict(zip([*summed_b, *batch_b], [*summed_a, *batch_a], strict=True))
    of_a, of_b = list(range(a.ndim)), [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    free = [axis for axis in of_a + of_b if axis not in shared.values()]
    return np.einsum(a, of_a, b, of_b, [*batch_a, *free])


def _sort(*arrays: np.ndarray, dimension: int, num_keys: int, **_: Any) -> list[np.ndarray]:
    order = np.lexsort(arrays[:num_keys][::-1], dimension)
    return [np.take_along_axis(each, order, dimension) for each in arrays]


def _reduce(operation: Any, x: np.ndarray, *, axes: Any, **_: Any) -> np.ndarray:
    return operation.reduce(x, tuple(axes))


def _accumulate(operation: Any, x: np.ndarray, *, axis: int, reverse: bool) -> np.ndarray:
    flipped = (axis,) * reverse
    return np.flip(operation.accumulate(np.flip(x, flipped), axis), flipped)


_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "closed_call": "call_jaxpr"}
_SAME_NAME = ("abs", "ceil", "cos", "exp", "exp2", "expm1", "floor", "log", "log1p", "sign", "sin")
# Each result is cast to its own dtype when it is read, which also truncates a quotient of integers.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*_SAME_NAME, "sqrt", "square", "tanh", "add")},
    "add_any": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "rem": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "is_finite": np.isfinite,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    **dict.fromkeys(("convert_element_type", "stop_gradient", "copy"), np.asarray),
    "logistic": special.expit,
    "rsqrt": lambda x: x**-0.5,
    "clamp": lambda low, x, high: np.clip(x, low, high),
    "select_n": lambda which, *cases: np.choose(which.astype(int), cases),
    "dynamic_update_slice": _update_window,
}
_FOLDS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_WITH_PARAMETERS: dict[str, Callable[..., Any]] = {
    **{
        f"reduce_{name}": functools.partial(_reduce, operation)
        for name, operation in (_FOLDS | {"and": np.bitwise_and, "or": np.bitwise_or}).items()
    },
    **{f"cum{name}": functools.partial(_accumulate, fold) for name, fold in _FOLDS.items()},
    "broadcast_in_dim": _broadcast,
    "iota": _iota,
    "slice": _slice,
    "pad": _pad,
    "dot_general": _dot,
    "sort": _sort,
    "integer_pow": lambda x, y: x**y,
    "argmax": lambda x, axes, **_: x.argmax(*axes),
    "argmin": lambda x, axes, **_: x.argmin(*axes),
    "reshape": lambda x, new_sizes, dimensions, **_: (
        x.transpose(dimensions) if dimensions else x
    ).reshape(new_sizes),
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "rev": lambda x, dimensions: np.flip(x, dimensions),
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "dynamic_slice": lambda x, *starts, slice_sizes: x[_window(x.shape, starts, slice_sizes)],
}
