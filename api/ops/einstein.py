"""`einsum`: its subscripts, and the order in which it takes its operands."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import combinations
from math import prod
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from lanewise.array.device_array import Array, may_overlap
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import dtype_of
from lanewise.ops.composing import common_dtype, composed, integer, into, put
from lanewise.ops.contractions import Tensor, contracted
from lanewise.ops.elementwise import converted
from lanewise.ops.reductions import sum
from lanewise.ops.transposing import transposed
from lanewise.ops.views import diagonal

__all__ = ["einsum"]

_LETTERS = ascii_uppercase + ascii_lowercase
# A label is a letter, or for an axis under "..." its negative position among those.
Labels = list[Hashable]


@composed
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Any:
    """Sums products as the subscripts say, and gives a new array.

    It takes two operands at a time, in an order of its own, whatever `optimize` is.
    """
    text, given = _subscripts(operands)
    arrays = [put(each, "an operand of `einsum`") for each in given]
    inputs, wanted = _parsed(text, arrays)
    to = (
        common_dtype(*arrays, *[put(out)] if out is not None else [])
        if dtype is None
        else dtype_of(dtype)
    )
    for array in arrays:
        if not np.can_cast(array.dtype, to, casting):
            raise ArgumentError(
                f"`einsum` cannot cast {array.dtype} to {to} by the rule {casting!r}"
            )
    tensors = [
        _without_repeats(converted(x, to), own) for x, own in zip(arrays, inputs, strict=True)
    ]
    sizes = _sizes(tensors)
    tensors = [_without_broadcast_axes(tensor, sizes) for tensor in tensors]

    def needed(*besides: int) -> set[Hashable]:
        others = (tensor for k, tensor in enumerate(tensors) if k not in besides)
        return {*wanted, *(label for tensor in others for label in tensor.labels)}

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        """How much more memory the pair's product takes than they do, and then its work."""
        a, b = (tensors[k] for k in pair)
        labels = {*a.labels, *b.labels}
        size = prod(sizes[label] for label in labels & needed(*pair))
        return size - a.array.size - b.array.size, prod(sizes[label] for label in labels)

    tensors = [_summed(tensor, needed(k)) for k, tensor in enumerate(tensors)]
    while len(tensors) > 1:
        first, second = min(combinations(range(len(tensors)), 2), key=cost)
        kept = needed(first, second)
        b, a = tensors.pop(second), tensors.pop(first)
        tensors.append(contracted(a, b, [label for label in a.labels if label not in kept]))
    array, labels = tensors[0]
    result = transposed(array, [labels.index(label) for label in wanted])
    return into(out, result.copy() if may_overlap(result, arrays[0]) else result)


def _subscripts(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The text and the arrays, also where each array is followed by a list of numbers."""
    if len(operands) < 2:
        raise ArgumentError("`einsum` needs subscripts and at least one operand")
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]

    def letter(label: Any) -> str:
        if label is not Ellipsis and integer(label, "a subscript", least=0) >= len(_LETTERS):
            raise ArgumentError(f"a subscript must be below {len(_LETTERS)}, not {label}")
        return "..." if label is Ellipsis else _LETTERS[label]

    text = ",".join("".join(map(letter, labels)) for labels in operands[1::2])
    if len(operands) % 2:
        text += "->" + "".join(map(letter, operands[-1]))
    return text, operands[:-1:2]


def _parsed(text: str, arrays: Sequence[Array]) -> tuple[list[Labels], Labels]:
    """The labels of each operand, and of the result."""
    left, arrow, right = text.partition("->")
    terms = left.split(",")
    if len(terms) != len(arrays):
        raise ArgumentError(f"{text!r} has subscripts for {len(terms)} operands, not {len(arrays)}")
    inputs = []
    for term, array in zip(terms, arrays, strict=True):
        inputs.append(_labels(term, array.ndim - len(term.replace("...", ""))))
        if len(inputs[-1]) != array.ndim:
            raise ArgumentError(f"the subscripts {term!r} do not fit the shape {array.shape}")
    counts = Counter(label for labels in inputs for label in labels)
    unnamed = len([label for label in counts if isinstance(label, int)])
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    wanted = _labels(right, unnamed)
    if unnamed and "..." not in right:
        raise ArgumentError(f"the result of {text!r} needs '...', for the axes that have no letter")
    for label in wanted:
        if label not in counts or wanted.count(label) > 1:
            problem = "twice" if label in counts else "though no operand does"
            raise ArgumentError(f"the result of {text!r} has the subscript {label!r} {problem}")
    return inputs, wanted


def _labels(term: str, unnamed: int) -> Labels:
    before, dots, after = term.partition("...")
    if not set(before + after).issubset(_LETTERS):
        raise ArgumentError(f"subscripts are letters, with at most one '...', unlike {term!r}")
    return [*before, *range(-unnamed if dots else 0, 0), *after]


def _without_repeats(array: Array, labels: Labels) -> Tensor:
    """Takes the diagonal of each two axes with one label."""
    for second, label in enumerate(labels):
        if (first := labels.index(label)) < second:
            if array.shape[first] != array.shape[second]:
                raise ArgumentError(f"the axes {label!r} of the shape {array.shape} differ in size")
            rest = [each for k, each in enumerate(labels) if k not in (first, second)]
            return _without_repeats(diagonal(array, 0, first, second), [*rest, label])
    return Tensor(array, labels)


def _sizes(tensors: Sequence[Tensor]) -> dict[Hashable, int]:
    sizes: dict[Hashable, int] = {}
    for array, labels in tensors:
        for label, size in zip(labels, array.shape, strict=True):
            if (known := sizes.get(label, 1)) == 1:
                sizes[label] = size
            elif size not in (1, known):
                name = label if isinstance(label, str) else "..."
                raise ArgumentError(f"the subscript {name!r} has the sizes {known} and {size}")
    return sizes


def _without_broadcast_axes(tensor: Tensor, sizes: dict[Hashable, int]) -> Tensor:
    pairs = zip(tensor.labels, tensor.array.shape, strict=True)
    labels = [label for label, size in pairs if size == sizes[label]]
    return Tensor(tensor.array.reshape(tensor.sizes(labels)), labels)


def _summed(tensor: Tensor, kept: set[Hashable]) -> Tensor:
    axes = tuple(axis for axis, label in enumerate(tensor.labels) if label not in kept)
    array = sum(tensor.array, axes, tensor.array.dtype) if axes else tensor.array
    return Tensor(array, [label for label in tensor.labels if label in kept])
