"""How a derivative passes through one call of a kernel or a Lanewise function."""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lanewise import ops
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls import trees
from lanewise.calls.callables import Compiled, Live
from lanewise.derivatives.callables import derivative
from lanewise.ir import dims
from lanewise.ir.headings import Kind, dimensions_of
from lanewise.ir.types import F32, F64, Scalar, is_tuple
from lanewise.ops.common import type_name
from lanewise.ops.nesting import gathered
from lanewise.runtime.faults import History

_LIBRARY = Path(ops.__file__).parent
# The library's other kernels may carry a float in integers, where its derivative would be lost.
_PLAIN_KERNELS = ("quantiles.lw", "ranges.lw", "searching.lw")
# The slopes of these functions by each operand. They need no launch, and no operand is kept.
_LINEAR = {"positive": (1,), "negative": (-1,), "add": (1, 1), "subtract": (1, -1)}


@lru_cache(maxsize=1024)
def _library_file(name: str) -> str | None:
    return Path(name).name if Path(name).is_relative_to(_LIBRARY) else None


class Launch:
    """A call, with its arguments sorted into what it reads and what it writes."""

    def __init__(
        self,
        function: Compiled,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        is_varied: Callable[[Any], bool],
        numbers: MutableMapping[History, Any],
    ) -> None:
        self.function, self.args, self.keywords = function, args, keywords
        current: Any = function._current() if isinstance(function, Live) else function
        declaration = current._interface.declaration
        extra = declaration.dimensions if declaration.is_kernel else ["out"]
        given = current._interface.bind(args, keywords, extra)
        if declaration.overloads:
            current = current._overloads[current._interface.overload_for(given)]
        self._current, self._given = current, given
        parameters, self._is_kernel = current._interface.parameters, declaration.is_kernel
        self._written = {p.name: given[p.name] for p in parameters.values() if p.is_written}
        self._results = [p.name for p in parameters.values() if p.kind is Kind.OUT]
        out = None if self._is_kernel or "out" in parameters else given.pop("out", None)
        self.written = [x for x in trees.leaves((self._written, out)) if x is not None]
        for name in self._results:
            del given[name]
        self._names = tuple(x for x in given if any(map(is_varied, trees.leaves(given[x]))))
        for name in self._names:
            self._prepare(name, numbers)
        self.inputs = list(trees.leaves([given[name] for name in self._names]))
        for name in self._names if self._is_kernel else ():
            # A kernel may need a scalar on the host, which a fused function could not read back.
            is_number = name in parameters and parameters[name].type in (F32, F64)
            if is_number and not parameters[name].is_array and given[name]._history in numbers:
                self._replace(name, numbers[given[name]._history])

        file, name = _library_file(declaration.unit.source.name), declaration.name
        self.changes_nothing = file == "stacks.lw" and name == "insist"
        is_opaque = self._is_kernel and file is not None and file not in _PLAIN_KERNELS
        self.is_refused = bool(self._names) and is_opaque
        name = getattr(given.get("op"), "__name__", name) if name in ("unary", "binary") else name
        self._signs = _LINEAR.get(name) if file == "elementwise.lw" else None

    def _prepare(self, name: str, numbers: MutableMapping[History, Any]) -> None:
        """Makes one array of a list of them, and narrows a number as a Python float would be."""
        interface, value = self._current._interface, self._given[name]
        parameter = interface.parameters.get(name)
        if parameter is None or is_tuple(parameter.type):
            return
        if not isinstance(value := gathered(value), Array) or parameter.kind is Kind.CONST:
            raise ArgumentError(
                f"{interface.label(name)} has no derivative as it is given; pass one array, for a "
                "parameter that is no `Const`"
            )
        is_single = isinstance(parameter.type, Scalar) and parameter.type is F32
        if is_single and not value.ndim and value.dtype == np.float64:
            number, value = numbers.get(value._history), value.astype(np.float32)
            numbers.update({} if number is None else {value._history: number})
        if value is not self._given[name]:
            self._replace(name, value)

    def _replace(self, name: str, value: Any) -> None:
        named = dict(zip(self._current._interface.parameters, self.args, strict=False))
        self.args, self.keywords = (), {**named, **self.keywords, name: value}
        self._given[name] = value

    def values_for_pullback(self) -> dict[str, Any]:
        """The tape keeps them from here on, so that it can copy those that are overwritten."""
        return {} if self._signs or not self._names else self._given

    def outputs(self, result: Any) -> list[Any]:
        if self._is_kernel:
            made = dict(zip(self._results, trees.leaves(result), strict=False))
            found = [made[name] if x is None else x for name, x in self._written.items()]
        else:
            found = list(trees.leaves(result))
        # The way back holds on to this object, which must not keep the arrays alive.
        self._types = [x._type if isinstance(x, Array) else None for x in found]
        self._result = trees.mapped(lambda _: None, result)
        self._written = dict.fromkeys(self._written)
        self.args, self.keywords, self._given, self.inputs, self.written = (), {}, {}, [], []
        return found

    def pull(self, given: dict[str, Any], slopes: list[Any]) -> list[Any]:
        if self._signs:
            signs = dict(zip(self._current._interface.parameters, self._signs, strict=False))
            return [slopes[0] if signs[name] > 0 else -slopes[0] for name in self._names]
        vjp = derivative(self._current, "vjp", self._names)
        derivation = vjp._interface.declaration.derivation
        assert derivation is not None
        seeds = derivation.layout.seeds
        if self._is_kernel:
            # A derivative's own result for a scalar has lost the axis that its `Out` array has.
            pairs = zip(self._written, slopes, strict=True)
            named = {seeds[name]: ops.atleast_1d(x) for name, x in pairs if x is not None}
            given = self._settled_by_outputs(derivation.layout.renamed) | given
        else:
            rest = (
                ops.zeros(x.shape, x.dtype) if slope is None and x else slope
                for slope, x in zip(slopes, self._types, strict=True)
            )
            named = {seeds[""]: trees.mapped(lambda _: next(rest), self._result)}
        return list(trees.leaves(vjp(**given, **named)))

    def _settled_by_outputs(self, renamed: Mapping[str, str]) -> dict[str, Any]:
        """The sizes and types that an `Out` array may have set, which a `vjp` is not given."""
        declaration, found = self._current._interface.declaration, dict[str, Any]()
        for p, type_ in zip(self._current._interface.written, self._types, strict=True):
            if type_ is not None and p.kind is Kind.OUT:
                for axis, size in zip(p.shape, type_.shape, strict=False):
                    solved = dims.solve(axis, size) if len(set(dims.names(axis))) == 1 else None
                    if solved and solved[0] in self._open_sizes:
                        found[renamed.get(solved[0], solved[0])] = solved[1]
                if p.type in declaration.type_variables:
                    found[str(p.type)] = type_name(type_.dtype)
        return found

    @property
    def _open_sizes(self) -> set[str]:
        interface = self._current._interface
        inputs = tuple(p for p in interface.parameters.values() if p.kind is not Kind.OUT)
        return {*interface.declaration.dimensions} - {*dimensions_of(inputs)}
