"""The language's names as Python objects, such as `lw.u64` and `lw.grid`.

They let Python evaluate the annotations of a decorated `def`, and keep linters content.
"""

from functools import cache
from math import prod
from typing import Any, NoReturn

import numpy as np

from lanewise.array import host_values
from lanewise.base.errors import ArgumentError
from lanewise.frontend.check import builtins
from lanewise.frontend.check.constructors import FORMS
from lanewise.frontend.glossary import GLOSSARY
from lanewise.frontend.values.kinds import Literal
from lanewise.ir.types import SCALARS, axes_of


class Shaped(np.ndarray[Any, Any]):
    """What `lw.vec3[lw.f32](...)` gives outside a kernel. Captured, it is a vector or a matrix."""


class WeakShaped(Shaped):
    """One that was given no type. Captured, its numbers are literals."""


class Word:
    """One of the language's names, with the subscripts that an annotation gave it."""

    def __init__(self, name: str, arguments: tuple[Any, ...] = (), struct: Any = None) -> None:
        """For a `TypeVar`, `arguments` are its name and types. Otherwise they are subscripts."""
        self.name = name
        self.arguments = arguments
        self.struct = struct
        """The user's struct, if that is what was subscripted."""

    def __repr__(self) -> str:
        return f"lanewise.{self.name}" + "".join(f"[{each!r}]" for each in self.arguments)

    def __getitem__(self, subscript: Any) -> "Word":
        return Word(self.name, (*self.arguments, subscript), self.struct)

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self} is not iterable")  # or `__getitem__` would give items for ever

    def __call__(self, *arguments: Any) -> Any:
        if self.name == "TypeVar" and not self.arguments:
            return Word(self.name, arguments)
        if any(isinstance(each, Dimension) for each in arguments):
            return Dimension("...")  # as in `f32[cdiv(n, 256)]`
        if self.name in FORMS and len(self.arguments) <= 1 and self.struct is None:
            return self._built(arguments)
        raise ArgumentError(f"`{self.name}` works only inside an `@lw.kernel` or an `@lw.function`")

    def _built(self, arguments: tuple[Any, ...]) -> "Shaped":
        shape = axes_of(FORMS[self.name])[1]
        numbers = [x for part in arguments for x in host_values.as_ndarray(part, "it").flat]
        fills = len(numbers) == 1 and (len(shape) == 1 or numbers[0] == 0)
        if len(numbers) != prod(shape) and not fills:
            raise ArgumentError(f"`{self.name}` takes {prod(shape)} numbers, not {len(numbers)}")
        array = np.resize(numbers, shape)
        for element in self.arguments:
            type_ = host_values.named_type(element, self.name)
            array = host_values.input_array(array.tolist(), type_, f"a component of {self}")
        return array.view(Shaped if self.arguments else WeakShaped)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of a scalar type, which lets numpy accept `lw.u32` and the like as dtypes."""
        if self.name not in SCALARS or self.arguments:
            raise AttributeError("dtype")
        return SCALARS[self.name].dtype


class Dimension:
    """A name from `lanewise.dimensions`. Python only needs to get through `f32[2 * n]`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def _with_another(self, _: Any) -> "Dimension":
        return Dimension("...")

    __add__ = __sub__ = __mul__ = __floordiv__ = __mod__ = _with_another
    __radd__ = __rsub__ = __rmul__ = __rfloordiv__ = __rmod__ = _with_another
    __lshift__ = __rshift__ = __pow__ = __rlshift__ = __rrshift__ = __rpow__ = _with_another


@cache
def word(name: str) -> Any:
    value = builtins.NAMES[name]
    if isinstance(value, Literal):
        return value.value
    made, entry = Word(name), GLOSSARY[name]
    made.__doc__ = f"{entry.usage}\n\n{entry.doc}"
    return made
