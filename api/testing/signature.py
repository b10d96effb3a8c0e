"""Builds a call's arguments from a signature, the user's constraints and a source of choices."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any, Protocol

import numpy as np
from hypothesis.strategies import SearchStrategy

from lanewise.array import host_values, records
from lanewise.base.errors import ArgumentError, suggestion
from lanewise.calls.callables import Compiled
from lanewise.calls.ufuncs import Function
from lanewise.frontend.values.declarations import CALLABLE
from lanewise.frontend.values.kinds import TypeVariable, python_value
from lanewise.ir import dims
from lanewise.ir.headings import Kind, Parameter, is_unnamed
from lanewise.ir.integers import from_words, to_words
from lanewise.ir.types import (
    SCALARS,
    Lanes,
    Scalar,
    Struct,
    Type,
    axes_of,
    element_of,
    is_tuple,
    map_scalars,
    stored,
)
from lanewise.ir.types import leaves as type_leaves
from lanewise.programs.driver import Program
from lanewise.testing import structs
from lanewise.testing.numbers import Bounds, EmptyError, clipped

# The length of a function's arguments, as if it were a dimension.
LENGTH = "len"
_MOST_ELEMENTS = 1 << 22
_MOST_STEPS = 9
_ANY_TYPE = ("u32", "i32", "u64", "i64", "f32", "u8", "i16")


class Choices(Protocol):
    """Where a case's types, sizes and numbers come from: hypothesis, a sweep, or a replay."""

    def type(self, choices: list[Scalar]) -> Scalar: ...

    def size(self, name: str, bounds: Bounds | None, workgroups: list[int]) -> int: ...

    def numbers(self, name: str, type_: Scalar, count: int, bounds: Bounds | None) -> Lanes: ...

    def draw(self, strategy: SearchStrategy[Any]) -> Any: ...


@dataclass(frozen=True, slots=True)
class Case:
    """The arguments of one call, and the sizes and types that were chosen for them."""

    arguments: dict[str, Any]
    known: dict[str, Any]
    """The same arguments, along with every size and type variable."""
    wide: dict[str, Scalar] = field(default_factory=dict)
    """The type of each written array of wide integers. A case holds them as Python's."""
    fields: dict[str, Lanes] = field(default_factory=dict)
    """The numbers that were drawn for each field of a struct, under a name such as `ps.x`."""

    @property
    def keywords(self) -> dict[str, Any]:
        """`arguments` as a call takes them, with words for the wide integers that it writes."""
        given = self.arguments
        return given | {k: to_words(given[k], t) for k, t in self.wide.items() if k in given}

    @property
    def has_elements(self) -> bool:
        arrays = [x for _, x in leaves("", tuple(self.arguments.values())) if np.ndim(x)]
        return not arrays or any(map(np.size, arrays))


class Inputs:
    """A kernel's inputs, with the constraints that the user put on them."""

    def __init__(self, compiled: Compiled, given: Mapping[str, Any] | None) -> None:
        if not isinstance(compiled, Compiled):
            kind = type(compiled).__name__
            raise ArgumentError(f"this needs a Lanewise kernel or function, not {kind}")
        self.compiled, self.declaration = compiled, compiled._interface.declaration
        self.given = dict(given or {})
        self.is_function = isinstance(compiled, Function)
        if isinstance(compiled, Function):
            compiled._refuse_arrays()
        self.inputs = [p for p in self.declaration.parameters if p.kind is not Kind.OUT]
        self.dimensions = [LENGTH] if self.is_function else self.declaration.dimensions
        names = [*(p.name for p in self.inputs), *self.dimensions]
        names += map(str, self.declaration.type_variables)
        for p in self.inputs:
            parts = type_leaves(p.name, p.type)
            names += (path for key, type_, _ in parts for path in structs.field_paths(key, type_))
        for name in self.given.keys() - names:
            hint = suggestion(name, names) or f"it has {', '.join(names)}"
            raise ArgumentError(f"`{compiled.__name__}` has no input `{name}` to constrain; {hint}")
        for p in self.inputs:
            if p.kind is Kind.CONST and p.name not in self.given:
                self.given[p.name] = self._unconstrained_constant(p)

    def _unconstrained_constant(self, p: Parameter) -> Any:
        axes = self.declaration.axes_sized_by(p)
        for name, axis in axes:
            if isinstance(array := self.given.get(name), np.ndarray) and axis < array.ndim:
                return array.shape[axis]
        if p.default is not None:
            return python_value(p.default)
        if not axes:
            raise ArgumentError(f"`{p.name}` is a `Const`; give it a value or a strategy")
        return Bounds(1, 4)  # few, since each size is compiled

    def is_free(self, name: str) -> bool:
        """Whether `name` and its fields have no rule but bounds, so any numbers within those do."""
        rules = (rule for key, rule in self.given.items() if is_part(key, name))
        return all(isinstance(rule, Bounds | range | None) for rule in rules)

    def build(self, choices: Choices, settled: Mapping[str, Any] | None = None) -> Case:
        """Builds a case, keeping the values in `settled` and taking the rest from `choices`.

        Raises `EmptyError` if the choices lead to no valid call.
        """
        return _Builder(self, choices, dict(settled or {})).build()


class _Builder:
    """Builds one case, in an order in which each choice can depend on those before."""

    def __init__(self, signature: Inputs, choices: Choices, known: dict[str, Any]) -> None:
        self._signature = signature
        self._choices = choices
        self._known = known
        self._types: dict[Scalar, Scalar] = {}
        self._fields: dict[str, Lanes] = {}
        self._deciding: frozenset[str] = frozenset()
        """The keys of the scalars that decide a size or a number of steps."""

    def build(self) -> Case:
        signature, known = self._signature, self._known
        declaration = signature.declaration
        for variable in declaration.type_variables:
            self._types[variable] = self._type(variable)
            known[variable.name] = self._types[variable].name
        constants = [p for p in signature.inputs if p.kind is Kind.CONST]
        for p in constants:
            if p.name not in known:
                rule = self._rule(p.name, may_depend=p.type is not CALLABLE)
                is_range = isinstance(rule, Bounds)
                known[p.name] = (
                    self._choices.size(p.name, rule, []) if is_range else self._value(rule)
                )
        statics = [*map(str, declaration.type_variables), *(p.name for p in constants)]
        program = signature.compiled._shown({name: known[name] for name in statics})
        self._choose_sizes(program)
        self._deciding = program.size_keys | program.step_keys
        for p in signature.inputs:
            if p.name not in known:
                known[p.name] = self._argument(p)

        fixed = {axis for p in signature.inputs for axis in p.shape} | {LENGTH}
        free = [name for name in signature.dimensions if name not in fixed and not is_unnamed(name)]
        names = [*(p.name for p in signature.inputs), *free, *map(str, declaration.type_variables)]
        arguments = {name: known[name] for name in names}
        for p in declaration.parameters:
            if p.kind is Kind.OUT and any(map(is_unnamed, p.shape)):
                type_ = stored(p.concrete(self._types))
                arguments[p.name] = np.zeros(self._shape(p, type_), axes_of(type_)[0].dtype)
        written = {p.name: p.concrete(self._types) for p in declaration.parameters if p.is_written}
        if signature.is_function:
            result = map_scalars(declaration.result, lambda t: self._types.get(t, t))
            types = [type_ for _, type_, _ in type_leaves("", result)]
            written = dict(zip(result_names(len(types)), types, strict=True))
        elements = {name: axes_of(type_)[0] for name, type_ in written.items()}
        wide = {name: t for name, t in elements.items() if isinstance(t, Scalar) and t.is_wide}
        return Case(arguments, known, wide, self._fields)

    def _type(self, variable: TypeVariable) -> Scalar:
        rule = self._known.get(variable.name) or self._rule(variable.name, may_depend=False)
        if rule is not None:
            return host_values.named_type(self._value(rule), variable.name)
        for p in self._signature.inputs:
            fixed = self._signature.given.get(p.name)
            if p.type is variable and isinstance(fixed, np.ndarray):
                return host_values.named_type(fixed.dtype, p.name)
        choices = variable.choices or map(SCALARS.__getitem__, _ANY_TYPE)
        return self._choices.type([element_of(stored(choice)) for choice in choices])

    def _rule(self, name: str, may_depend: bool = True) -> Any:
        """The user's constraint on `name`: None, bounds, a strategy or a fixed value."""
        rule = self._signature.given.get(name)
        if may_depend and callable(rule) and not isinstance(rule, SearchStrategy):
            rule = self._dependent(name, rule)
        if isinstance(rule, range):
            if not rule:
                raise EmptyError
            from hypothesis.strategies import sampled_from

            return Bounds(rule.start, rule.stop - 1) if rule.step == 1 else sampled_from(rule)
        return rule

    def _dependent(self, name: str, rule: Callable[..., Any]) -> Any:
        wanted = list(inspect.signature(rule).parameters)
        for missing in set(wanted) - self._known.keys():
            raise ArgumentError(
                f"the constraint on `{name}` asks for `{missing}`, which is not drawn before it; "
                f"it can have {', '.join(self._known) or 'nothing'}"
            )
        try:
            return rule(*(self._known[key] for key in wanted))
        except ArgumentError:
            raise EmptyError from None  # from `between(0, n - 1)`, when n is 0

    def _value(self, rule: Any) -> Any:
        return self._choices.draw(rule) if isinstance(rule, SearchStrategy) else rule

    def _choose_sizes(self, program: Program) -> None:
        signature, known = self._signature, self._known
        for p in signature.inputs:
            # A whole array from the user decides its own dimensions.
            rule = signature.given.get(p.name)
            if p.name not in known and rule is not None and not callable(rule):
                value = None if isinstance(rule, Bounds | range) else self._value(rule)
                axes = self._axes(p)
                if axes and isinstance(value, np.ndarray | list):
                    known[p.name] = self._converted(p, value)
                    shape = np.shape(value if is_tuple(p.type) else known[p.name])
                    for axis, size in zip(axes, shape, strict=False):
                        known.update(filter(None, [dims.solve(dims.substitute(axis, known), size)]))
        workgroups = [size for loop in program.kernel.loops for size in loop.workgroup]
        workgroups += [prod(loop.workgroup) for loop in program.kernel.loops if loop.workgroup]
        scalars = [
            p for p in signature.inputs if p.kind is Kind.SCALAR and p.name in program.size_keys
        ]
        integers = {
            p.name: element_of(stored(p.concrete(self._types)))
            for p in scalars
            if isinstance(p.type, Scalar)
        }
        integers = {name: type_ for name, type_ in integers.items() if type_.is_integer}
        for name in [*signature.dimensions, *integers]:
            if name not in known:
                rule = self._rule(name)
                if rule is None and name in integers and name in program.step_keys:
                    rule = Bounds(0, _MOST_STEPS)
                if rule is None or isinstance(rule, Bounds):
                    rule = self._choices.size(name, rule, workgroups)
                known[name] = int(self._value(rule))
                if name in integers:
                    clipped(integers[name], Bounds(known[name], known[name]))

    def _axes(self, p: Parameter) -> tuple[Any, ...]:
        return (LENGTH,) if self._signature.is_function and p.kind is Kind.SCALAR else p.shape

    def _shape(self, p: Parameter, type_: Type) -> tuple[int, ...]:
        shape = tuple(dims.evaluate(axis, self._known) for axis in self._axes(p))
        if min(shape, default=0) < 0 or prod(shape) > _MOST_ELEMENTS:
            raise EmptyError
        return shape + axes_of(type_)[1]

    def _converted(self, p: Parameter, value: Any) -> Any:
        type_ = stored(p.concrete(self._types))
        return value if is_tuple(type_) else _array_of(p.name, axes_of(type_)[0], value)

    def _argument(self, p: Parameter) -> Any:
        rule, type_ = self._rule(p.name), p.concrete(self._types)
        if rule is None or isinstance(rule, Bounds):
            return self._drawn(p, p.name, type_, rule)
        if is_tuple(type_):
            return self._value(rule)
        element, shape = axes_of(stored(type_))[0], self._shape(p, type_)
        return _as_argument(self._by_rule(p.name, element, shape, rule), type_)

    def _by_rule(
        self, name: str, element: Scalar | Struct, shape: tuple[int, ...], rule: Any
    ) -> Lanes:
        first = _array_of(name, element, self._value(rule))
        if first.ndim or not shape:
            return first
        # The rule gives one element. Up to 25 are drawn, and repeated at random to fill the array.
        more = min(prod(shape), 24) if isinstance(rule, SearchStrategy) else 0
        rest = (_array_of(name, element, self._value(rule)) for _ in range(more))
        picks = self._choices.numbers(name, SCALARS["u8"], prod(shape), Bounds(0, more))
        found: Lanes = np.array([first, *rest], element.dtype)[picks].reshape(shape)
        return found

    def _drawn(self, p: Parameter, name: str, type_: Type, bounds: Bounds | None) -> Any:
        if is_tuple(type_):
            parts = enumerate(type_.items)
            return tuple(self._drawn(p, f"{name}.{k}", item, bounds) for k, item in parts)
        shape, element = self._shape(p, type_), axes_of(stored(type_))[0]
        if isinstance(element, Struct):
            return structs.assembled(element, shape, partial(self._field, name, bounds))[()]
        return _as_argument(self._numbers(name, element, shape, bounds), type_)

    def _numbers(
        self, name: str, element: Scalar, shape: tuple[int, ...], bounds: Bounds | None
    ) -> Lanes:
        count = prod(shape)
        numbers: Any = self._choices.numbers(name, element, count, bounds) if count else []
        return np.array(numbers, element.dtype).reshape(shape)

    def _field(
        self, name: str, bounds: Bounds | None, path: str, element: Scalar, shape: tuple[int, ...]
    ) -> Lanes:
        """Follows the rule of the field, or else that of the nearest struct around it."""
        key = name + path
        ruled = [each for each in self._signature.given if "." in each and is_part(key, each)]
        rule = self._rule(max(ruled, key=len)) if ruled else bounds
        if rule is None and element.is_integer and any(is_part(x, key) for x in self._deciding):
            rule = Bounds(0, _MOST_STEPS)
        if rule is None or isinstance(rule, Bounds):
            self._fields[key] = self._numbers(key, element, shape, rule)
            return self._fields[key]
        if not isinstance(rule, SearchStrategy) or not prod(shape):
            found = _array_of(key, element, rule) if prod(shape) else np.zeros(shape, element.dtype)
        else:
            found = self._by_rule(key, element, shape, rule)
        try:
            return np.broadcast_to(found, shape)
        except ValueError:
            raise ArgumentError(
                f"the value given for `{key}` has shape {found.shape}, and {shape} is needed"
            ) from None


def is_part(key: str, whole: str) -> bool:
    return f"{key}.".startswith(f"{whole}.")


def _array_of(name: str, element: Scalar | Struct, value: Any) -> Lanes:
    array = records.input_array(value, element, f"the value given for `{name}`")
    return from_words(array) if isinstance(element, Scalar) and element.is_wide else array


def _as_argument(array: Lanes, type_: Type) -> Any:
    """Unwraps a scalar: an `int` becomes Python's, which is weak, and any other numpy's."""
    is_weak = isinstance(type_, Scalar) and stored(type_) != type_
    return array if array.ndim else array.item() if is_weak else array[()]


def result_names(count: int) -> list[str]:
    return ["result"] if count == 1 else [f"result {k}" for k in range(count)]


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):
        for position, item in enumerate(value):
            yield from leaves(f"{name}.{position}", item)
    else:
        yield name, value
