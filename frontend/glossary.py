"""What each of the language's own names is, for the manual, type checkers and editors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from lanewise.frontend.check.builtins import SPECIALS
from lanewise.ir.ops import GROUPS, Op
from lanewise.ir.types import NAMED_SCALARS, Scalar

KEYWORDS = (
    *("def", "class", "from", "import", "as", "return", "pass", "assert"),
    *("if", "elif", "else", "for", "while", "in", "break", "continue"),
    *("and", "or", "not", "True", "False", "None"),
)


@dataclass(frozen=True, slots=True)
class Entry:
    """One name. Only a function has `parameters`, and only those of the op table a `group`."""

    name: str
    kind: Literal["function", "type", "constant"]
    doc: str
    parameters: str = ""
    group: str = ""

    @property
    def usage(self) -> str:
        return f"{self.name}({self.parameters})" if self.kind == "function" else self.name


_FUNCTIONS = {
    "grid": ("*extents", "A parallel loop over up to four extents; the last varies fastest."),
    "groups": ("*extents", "A parallel loop over groups, whose lanes can cooperate."),
    "range": ("*bounds", "A serial loop, as in Python."),
    "ndrange": ("*extents", "A nest of serial loops. An extent is a stop, or `(start, stop)`."),
    "unroll": ("loop", "A `range` or an `ndrange` that is unrolled while compiling."),
    "local": ("T, *shape", "A zeroed array that is private to the lane."),
    "shared": ("T, *shape", "A zeroed array that the lanes of a group share."),
    "scratch": ("T, *shape", "A zeroed array that lasts for the call."),
    "kernel": ("workgroup=None", "Makes the `def` below it a kernel."),
    "TypeVar": ("name, *types", "A scalar type that each call chooses, from `types` if given."),
    "overload": ("*functions", "One name for functions whose parameters differ in shape."),
}
_TYPES = {
    "int": "The type of indices and dimensions: signed, 32 bits, and weak.",
    **{f"vec{size}": f"`vec{size}[T]` is a vector of {size}." for size in (2, 3, 4)},
    **{f"mat{size}": f"`mat{size}[T]` is a {size}x{size} matrix." for size in (2, 3, 4)},
    "mat": "`mat[T, rows, columns]` is a matrix.",
    "tuple": "`tuple[A, B]` is a function's several results.",
    "Out": "`Out[T[n]]` is a result. It starts as zeros, and is allocated if the caller omits it.",
    "InOut": "`InOut[T[n]]` is an array that is updated in place.",
    "ReadOnce": "`ReadOnce[T[n]]` is an input that fusion may compute in place.",
    "Const": "`Const[T]` is a parameter whose value is known while compiling.",
    "Callable": "`Const[Callable]` is a parameter that takes a function.",
}
_CONSTANTS = {"inf": "Infinity.", "nan": "Not a number.", "pi": "3.14159...; weak, like a literal."}
_KINDS = {
    "u": "An unsigned integer",
    "i": "A signed integer",
    "f": "A float",
    "c": "A complex number",
}


def _of_scalar(type_: Scalar) -> str:
    what = "True or false" if type_.kind == "b" else f"{_KINDS[type_.kind]} of {type_.bits} bits"
    return f"{what}. `{type_}(x)` casts to it, and `{type_}[n]` is an array of it."


def _parameters_of(op: Op, group: str) -> str:
    return ", ".join(["element"] * (group == "Atomic") + list("abc"[: op.arity]))


def _entries() -> Iterator[Entry]:
    for group, ops in GROUPS.items():
        yield from (
            Entry(op.name, "function", op.doc, _parameters_of(op, group), group) for op in ops
        )
    for name, special in SPECIALS.items():
        yield Entry(name, "function", special.doc, special.parameters, special.group)
    yield from (Entry(name, "function", doc, own) for name, (own, doc) in _FUNCTIONS.items())
    yield from (Entry(name, "type", _of_scalar(type_)) for name, type_ in NAMED_SCALARS.items())
    yield from (Entry(name, "type", doc) for name, doc in _TYPES.items())
    yield from (Entry(name, "constant", doc) for name, doc in _CONSTANTS.items())


GLOSSARY = {entry.name: entry for entry in _entries()}
