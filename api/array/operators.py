"""numpy's operators and methods for device arrays, all of which `lanewise.ops` carries out."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lanewise.array import columns
from lanewise.base.errors import ArgumentError

# The keywords that each of a ufunc's methods takes.
_KEYWORDS = {
    **{name: {"out", "dtype", "where", "casting", "order"} for name in ("__call__", "outer")},
    **{name: {"out", "dtype", "axis"} for name in ("accumulate", "reduceat")},
    "reduce": {"out", "dtype", "axis", "keepdims", "initial", "where"},
    "at": set(),
}
_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "matmul": "matmul",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
_NUMBERS = {int, float, complex}
_NUMPYS_HANDLER = np.ndarray.__array_ufunc__
_DATA = (int, float, complex, list, tuple, range)
_PROTOCOLS = ("__array_ufunc__", "__array__", "__array_interface__", "__dlpack__")


_load_library: Callable[[], Any]


def use_library(load: Callable[[], Any]) -> None:
    """Says how to get `lanewise.ops`, which is built on arrays and so cannot be imported here."""
    global _load_library
    _load_library = load


@cache
def _ops() -> Any:
    return _load_library()


def library() -> Any:
    return _ops()


@cache
def _names() -> frozenset[str]:
    return frozenset(_ops().__all__)


def _method(name: str) -> Any:
    def method(self: Any, *args: Any, **keywords: Any) -> Any:
        return getattr(_ops(), name)(self, *args, **keywords)

    method.__name__, method.__doc__ = name, f"`lanewise.ops.{name}` of this array."
    return method


def _operator(stem: str, name: str, side: str = "") -> Any:
    """A method such as `__add__`, or with `side` its reflected ("r") or in-place ("i") form."""
    by_numpy = getattr(NDArrayOperatorsMixin, f"__{side}{stem}__")

    @wraps(by_numpy)
    def method(self: Any, other: Any) -> Any:
        if side == "i" and self._type.is_number:
            return NotImplemented  # so Python computes a new value
        # numpy's dispatch is slow, and only another library's operand needs it.
        if type(other) is not type(self) and type(other) not in _NUMBERS:
            if stem == "mul" and _is_repeated(other, self):
                return NotImplemented  # so Python repeats it
            return by_numpy(self, other)
        function = getattr(_ops(), name)
        if not side:
            return function(self, other)
        return function(other, self) if side == "r" else function(self, other, out=self)

    return method


def _is_repeated(other: Any, array: Any) -> bool:
    """Whether their product repeats a sequence, as in `"-" * n` and `[0] * sizes[k]`."""
    is_count = array._type.is_number and array.dtype.kind in "ui"
    return isinstance(other, str) or (is_count and isinstance(other, list | tuple))


def _with_keywords(ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]) -> Any:
    own = getattr(_ops(), ufunc.__name__) if ufunc.__name__ in _names() else None
    function = own if method == "__call__" else getattr(own, method, None)
    given = {key: value for key, value in keywords.items() if key != "dtype" or value is not None}
    extra = given.keys() - _KEYWORDS[method]
    if function is None or extra or (given and ufunc.nout > 1):
        called = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
        called += "`" + "".join(f" with `{key}=`" for key in (extra or given if own else ()))
        raise ArgumentError(f"a device array has no `{called}; use its `.numpy()`")
    if "out" in given:
        (given["out"],) = given["out"]
    return function(*inputs, **given)


def _is_foreign(value: Any) -> bool:
    """Whether it handles ufuncs in its own way. A table's column counts as a plain array."""
    kind = type(value)
    handler = getattr(kind, "__array_ufunc__", _NUMPYS_HANDLER)
    is_plain = handler is _NUMPYS_HANDLER or issubclass(kind, Operators)
    return not is_plain and not columns.is_tabular(kind)


def _equality(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`==` or `!=`, which leaves what is no number or array, such as None, to Python."""

    @wraps(method)
    def compare(self: Any, other: Any) -> Any:
        is_data = isinstance(other, _DATA) or any(hasattr(other, name) for name in _PROTOCOLS)
        return method(self, other) if is_data or _is_buffer(other) else NotImplemented

    return compare


def _is_buffer(value: Any) -> bool:
    try:
        memoryview(value)
    except TypeError:
        return False
    return True


class Operators(NDArrayOperatorsMixin):
    """The base of `lw.Array`."""

    __slots__ = ()

    __eq__ = _equality(_operator("eq", "equal"))
    __ne__ = _equality(_operator("ne", "not_equal"))
    __lt__, __le__ = _operator("lt", "less"), _operator("le", "less_equal")
    __gt__, __ge__ = _operator("gt", "greater"), _operator("ge", "greater_equal")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        for value in (*inputs, *keywords["out"]) if "out" in keywords else inputs:
            if type(value) is not type(self) and _is_foreign(value):
                # As NEP 13 asks, it goes first. If it declines, it may still serve as an array.
                if not hasattr(value, "__array__"):
                    return NotImplemented
                answer = type(value).__array_ufunc__(value, ufunc, method, *inputs, **keywords)
                if answer is not NotImplemented:
                    return answer
        if method == "__call__" and not keywords and (name := ufunc.__name__) in _names():
            return getattr(_ops(), name)(*inputs)
        return _with_keywords(ufunc, method, inputs, keywords)

    all, any, sum, min, max = map(_method, ("all", "any", "sum", "min", "max"))
    argmin, argmax, argsort, cumsum = map(_method, ("argmin", "argmax", "argsort", "cumsum"))
    astype, dot, take = map(_method, ("astype", "dot", "take"))
    conj, conjugate = map(_method, ("conj", "conjugate"))

    diagonal, nonzero, ravel = map(_method, ("diagonal", "nonzero", "ravel"))
    squeeze, swapaxes = map(_method, ("squeeze", "swapaxes"))
    mT = property(_method("matrix_transpose"))

    def transpose(self, *axes: Any) -> Any:
        """A copy with its axes reordered."""
        return _ops().transpose(
            self, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None
        )

    @property
    def T(self) -> Any:
        return self.transpose()


for _stem, _name in _ARITHMETIC.items():
    for _side in ("", "r", "i"):
        setattr(Operators, f"__{_side}{_stem}__", _operator(_stem, _name, _side))
