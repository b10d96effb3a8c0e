"""Which derivative is wanted, and the parameters and result that it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, TypeAlias

from lanewise.ir import dims
from lanewise.ir.headings import Kind, Parameter, dimensions_of, is_unnamed
from lanewise.ir.types import INT, Tuple, Type, scalars_in

Mode: TypeAlias = Literal["vjp", "jvp", "grad", "value_and_grad"]


def may_hold_floats(type_: Type) -> bool:
    """A type variable does if any of its choices does."""
    scalars = (x for own in scalars_in(type_) for x in getattr(own, "choices", ()) or [own])
    return any(scalar.kind in "fc?" for scalar in scalars)


@dataclass(frozen=True, slots=True)
class Request:
    """A derivative of something, by its parameter or parameters `wrt`."""

    mode: Mode
    wrt: str | tuple[str, ...]
    omitted: frozenset[str] = frozenset()
    """The `d_` parameters that it lacks, since they are zeros."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.wrt,) if isinstance(self.wrt, str) else self.wrt


@dataclass(frozen=True, slots=True)
class Layout:
    """A derivative's parameters, and what they are to the original's."""

    parameters: tuple[Parameter, ...]
    result: Type
    seeds: dict[str, str]
    """By the original's parameter, or "" for its result, the name of the `d_` parameter."""
    outputs: dict[str, str]
    """By a kernel's parameter, the name of the `Out` that gets its derivative."""
    renamed: dict[str, str]
    """An axis written as `:` gets a name, since it now sizes a second array."""


def layout_of(
    request: Request, parameters: Sequence[Parameter], result: Type, is_kernel: bool
) -> Layout:
    """The parameters may be generic. The `d_` ones come after the inputs, and outputs last."""
    own = {p.name: p for p in parameters}
    taken = {*own, *dimensions_of(tuple(parameters))}
    unnamed = filter(is_unnamed, dimensions_of(tuple(parameters))) if is_kernel else ()
    renamed = {x: _fresh("", x.replace(".shape[", "_size_")[:-1], taken) for x in unnamed}

    def like(p: Parameter, name: str, kind: Kind) -> Parameter:
        shape = tuple(dims.substitute(axis, renamed) for axis in p.shape)
        shape = shape or (1,) * (kind is Kind.OUT)
        return Parameter(name, kind if shape else Kind.SCALAR, p.type, p.span, shape)

    inputs = list(parameters)
    chosen = [own[name] for name in request.names]
    written = [p for p in parameters if p.is_written and may_hold_floats(p.type)]
    if is_kernel:
        kept = (p for p in parameters if p.kind is not Kind.OUT)
        inputs = [like(p, p.name, Kind.IN) if p.is_array else p for p in kept]
    else:
        written = [Parameter("", Kind.SCALAR, result)]
    sources, sinks = (chosen, written) if request.mode == "jvp" else (written, chosen)
    seeds, outputs = {}, {}
    for p in sources if request.mode in ("jvp", "vjp") else ():
        if (name := _fresh("d", p.name or "out", taken)) not in request.omitted:
            inputs.append(like(p, name, Kind.IN))
            seeds[p.name] = name
    if not is_kernel:
        return Layout(tuple(inputs), _result(request, chosen, result), seeds, {}, {})
    prefix = "tangent" if request.mode == "jvp" else "grad"
    outputs = {p.name: _fresh(prefix, p.name, taken) for p in sinks}
    results = [like(p, outputs[p.name], Kind.OUT) for p in sinks]
    left = dimensions_of((*inputs, *results))
    lost = (renamed.get(x, x) for x in dimensions_of(tuple(parameters)))
    sizes = [Parameter(x, Kind.SCALAR, INT) for x in lost if x not in left]
    return Layout((*inputs, *results, *sizes), result, seeds, outputs, renamed)


def _result(request: Request, chosen: list[Parameter], result: Type) -> Type:
    if request.mode == "jvp":
        return result
    gradient = (
        chosen[0].type if isinstance(request.wrt, str) else Tuple(tuple(p.type for p in chosen))
    )
    return Tuple((result, gradient)) if request.mode == "value_and_grad" else gradient


def _fresh(prefix: str, name: str, taken: set[str]) -> str:
    """`d_x`; or in a derivative of a derivative, which has that already, `d2_x`."""
    choices = (
        f"{prefix}{k if k > 1 else ''}_{name}" if prefix else name + "_" * (k - 1) for k in count(1)
    )
    found = next(x for x in choices if x not in taken)
    taken.add(found)
    return found
