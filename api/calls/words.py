"""The language's names as Python objects, such as `lw.u64` and `lw.grid`.

They let Python evaluate the annotations of a decorated `def`, and keep linters content.
"""

from functools import cache
from typing import Any, NoReturn

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.frontend.check import builtins
from lanewise.frontend.values.kinds import Literal
from lanewise.ir.types import SCALARS


class Word:
    """One of the language's names, with the subscripts that an annotation gave it."""

    def __init__(self, name: str, arguments: tuple[Any, ...] = ()) -> None:
        """For a `TypeVar`, `arguments` are its name and types. Otherwise they are subscripts."""
        self.name = name
        self.arguments = arguments

    def __repr__(self) -> str:
        return f"lanewise.{self.name}" + "".join(f"[{each!r}]" for each in self.arguments)

    def __getitem__(self, subscript: Any) -> "Word":
        return Word(self.name, (*self.arguments, subscript))

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self} is not iterable")  # or `__getitem__` would give items for ever

    def __call__(self, *arguments: Any) -> "Word":
        if self.name == "TypeVar" and not self.arguments:
            return Word(self.name, arguments)
        raise ArgumentError(f"`{self.name}` works only inside an `@lw.kernel` or an `@lw.function`")

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of a scalar type, which lets numpy accept `lw.u32` and the like as dtypes."""
        if self.name not in SCALARS or self.arguments:
            raise AttributeError("dtype")
        return SCALARS[self.name].dtype


@cache
def word(name: str) -> Any:
    value = builtins.NAMES[name]
    return value.value if isinstance(value, Literal) else Word(name)
