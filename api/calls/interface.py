"""How Python arguments meet a kernel's or a function's parameters, and choose its types."""

import builtins as python_builtins
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.array import host_values, records
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError, counted, suggestion
from lanewise.calls.words import Word
from lanewise.frontend.check import builtins
from lanewise.frontend.check.calls import Evidence
from lanewise.frontend.check.context import TypeBindings
from lanewise.frontend.values.declarations import CALLABLE, WEAK_FLOAT, Declaration
from lanewise.frontend.values.kinds import (
    Builtin,
    FunctionRef,
    Literal,
    Typed,
    TypeVariable,
    Value,
    python_value,
)
from lanewise.ir.headings import Kind, Parameter
from lanewise.ir.nodes import constant
from lanewise.ir.ops import BUILT_IN_OF_UFUNC
from lanewise.ir.types import (
    BOOL,
    F32,
    F64,
    INT,
    U64,
    WIDE,
    Scalar,
    Struct,
    Tuple,
    Type,
    axes_of,
    element_of,
    from_dtype,
    holds,
    leaves,
)
from lanewise.programs.driver import Program


@dataclass(frozen=True, slots=True)
class Specialisation:
    """One choice of a declaration's type variables and `Const` values."""

    types: TypeBindings
    constants: dict[str, Value]

    @property
    def key(self) -> Hashable:
        values = (repr(v.value) if isinstance(v, Literal) else v for v in self.constants.values())
        return *self.types.values(), *values


_NOT_GENERIC = Specialisation({}, {})


def split_tuples(name: str, type_: Type, value: Any, what: str) -> Iterator[tuple[str, Type, Any]]:
    """Pairs each scalar or vector in `type_` with its part of `value`."""

    def items_of(whole: Tuple, given: Any) -> Sequence[Any]:
        if not isinstance(given, tuple | list) or len(given) != len(whole.items):
            raise ArgumentError(f"{what} must be a tuple of {counted(len(whole.items), 'value')}")
        return given

    return leaves(name, type_, value, items_of)


class Interface:
    """A declaration as Python's callers see it."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration, self.name = declaration, declaration.name
        self.parameters = {parameter.name: parameter for parameter in declaration.parameters}
        self.constants = [p for p in declaration.parameters if p.kind is Kind.CONST]
        self.written = [p for p in declaration.parameters if p.is_written]

    @property
    def static_names(self) -> list[str]:
        """The `Const`s and type variables, which a keyword can fix without a call."""
        return [*(p.name for p in self.constants), *map(str, self.declaration.type_variables)]

    def label(self, name: str) -> str:
        """How an error message refers to the parameter `name`."""
        return f"`{name}` of `{self.name}`"

    def lacking_constants(self, given: Container[str] = ()) -> list[str]:
        return [p.name for p in self.constants if p.default is None and p.name not in given]

    def is_callable_with(self, constants: Container[str] = ()) -> bool:
        """Whether Python can call the declaration, given values for only these `Const`s."""
        takes_arrays = any(p.is_array for p in self.parameters.values())
        by_reference = takes_arrays and not self.declaration.is_kernel
        return not by_reference and not self.lacking_constants(constants)

    def bind(
        self, args: Sequence[Any], keywords: Mapping[str, Any], extra: Sequence[str]
    ) -> dict[str, Any]:
        """The arguments by name, with defaults. `extra` are other names allowed as keywords."""
        names, declaration = self.parameters, self.declaration
        if len(args) > len(names):
            wanted = counted(len(names), "argument")
            raise ArgumentError(f"`{declaration}` takes {wanted}, and {len(args)} were given")
        given = dict(zip(names, args, strict=False))
        for name, value in keywords.items():
            if name in given:
                raise ArgumentError(f"{self.label(name)} is given twice")
            if (
                name not in names
                and name not in extra
                and name not in map(str, declaration.type_variables)
            ):
                hint = suggestion(name, [*names, *extra]) or f"its signature is `{declaration}`"
                raise ArgumentError(f"`{self.name}` has no parameter `{name}`; {hint}")
            given[name] = value
        for constant_ in self.constants:
            if constant_.name not in given:
                given |= self._from_shape(constant_, given)
        return self._with_defaults(declaration.parameters, given)

    def _from_shape(self, parameter: Parameter, given: Mapping[str, Any]) -> dict[str, int]:
        """The value of a `Const`, if it is a whole axis of an array that was given."""
        for name, axis in self.declaration.axes_sized_by(parameter):
            if (value := given.get(name)) is not None:
                what, rank = self.label(name), len(self.parameters[name].shape)
                array, element = value, axes_of(self.parameters[name].type)[0]
                if isinstance(element, Struct) and not isinstance(value, Array):
                    array = records.input_array(value, element, what)
                elif not isinstance(value, Array):
                    array = host_values.as_ndarray(value, what)
                if array.ndim < rank:
                    wanted = counted(rank, "axis", "axes")
                    raise ArgumentError(
                        f"{what} must have {wanted}, but it has shape {array.shape}"
                    )
                return {parameter.name: array.shape[axis]}
        return {}

    def _with_defaults(
        self, parameters: Sequence[Parameter], given: dict[str, Any]
    ) -> dict[str, Any]:
        for parameter in parameters:
            if parameter.name not in given:
                if parameter.default is None and parameter.kind is not Kind.OUT:
                    signature = self.declaration
                    raise ArgumentError(
                        f"`{parameter.name}` is missing in the call of `{signature}`"
                    )
                given[parameter.name] = parameter.default and python_value(parameter.default)
        return given

    def specialise(self, given: Mapping[str, Any]) -> Specialisation:
        declaration = self.declaration
        if not declaration.is_generic:
            return _NOT_GENERIC
        evidence = Evidence({}, {}, {})
        constants = {}
        for p in declaration.parameters:
            if p.kind is Kind.CONST:
                constants[p.name] = self._constant(p, given[p.name])
            elif given.get(p.name) is not None:
                for _, type_, value in split_tuples(
                    p.name, p.type, given[p.name], self.label(p.name)
                ):
                    if isinstance(variable := axes_of(type_)[0], TypeVariable):
                        if wide := self._wide_type(p, variable, type_, value, given):
                            evidence.exact.setdefault(variable, wide)
                        else:
                            self._gather(evidence, p, variable, value)
        types: TypeBindings = {}
        for variable in declaration.type_variables:
            if variable.name in given and variable.name not in self.parameters:
                evidence.exact[variable] = host_values.named_type(
                    given[variable.name], variable.name
                )
            chosen = evidence.choose(variable)
            if chosen is None:
                raise self._no_type_fits(variable, evidence)
            types[variable] = chosen
        return Specialisation(types, constants)

    def _wide_type(
        self, p: Parameter, variable: TypeVariable, type_: Type, value: Any, given: Container[str]
    ) -> Scalar | None:
        """The wide integer that `value` makes of `variable`, if it can only be words."""
        wide = host_values.wide_type_of(value) if isinstance(value, Array | np.ndarray) else None
        if wide is None or not variable.allows(wide):
            return None
        if self.declaration.is_kernel:
            return wide if value.ndim == len(p.shape) + len(axes_of(type_)[1]) + 1 else None
        if not variable.choices or variable.name in given:
            return None
        if any(holds(choice, U64) and not choice.is_wide for choice in variable.choices):
            raise ArgumentError(
                f"{self.label(p.name)} may be u64 values or the words of {wide}; say which, as in "
                f'{variable}="{wide}"'
            )
        return wide

    def _gather(self, evidence: Evidence, p: Parameter, variable: TypeVariable, value: Any) -> None:
        what = self.label(p.name)
        is_objects = isinstance(value, np.ndarray) and value.dtype.hasobject
        takes_objects = any(map(variable.allows, WIDE.values()))
        if host_values.converts_by_value(value) or (is_objects and takes_objects):
            found = host_values.literal_type(value, what)
            (evidence.strong if found is BOOL else evidence.weak).setdefault(variable, []).append(
                found
            )
            return
        dtype = (
            value.dtype if isinstance(value, Array) else host_values.as_ndarray(value, what).dtype
        )
        actual = from_dtype(dtype)
        if actual is None:
            raise ArgumentError(
                f"{what} is {dtype.name}, which Lanewise lacks; convert it with `.astype(...)`"
            )
        if p.is_written:
            evidence.exact.setdefault(variable, actual)
        else:
            evidence.strong.setdefault(variable, []).append(actual)

    def _no_type_fits(self, variable: TypeVariable, evidence: Evidence) -> ArgumentError:
        seen = [evidence.exact[variable]] if variable in evidence.exact else []
        seen = seen or evidence.strong.get(variable) or evidence.weak.get(variable) or []
        what = self.label(variable.name)
        if not seen:
            return ArgumentError(
                f'no argument says what {what} is; pass it, as in {variable}="f32"'
            )
        allowed = " or ".join(map(str, variable.choices)) or "one type"
        found = " and ".join(dict.fromkeys(map(str, seen)))
        return ArgumentError(
            f"{what} must be {allowed}, but the arguments are {found}; convert them"
        )

    def _constant(self, parameter: Parameter, value: Any) -> Value:
        what, type_ = self.label(parameter.name), element_of(parameter.type)
        if type_ is CALLABLE:
            return _callable(value, what)
        if type_ is WEAK_FLOAT and isinstance(value, float):
            return Literal(float(value), parameter.span)
        if type_ is INT and type(value) is int and value.bit_length() <= 256:
            return Literal(value, parameter.span)
        number = host_values.scalar(value, F64 if type_ is WEAK_FLOAT else type_, what)
        if type_ in (INT, WEAK_FLOAT):
            return Literal(number, parameter.span)
        return Typed(constant(type_, number, parameter.name), type_)

    def choice_to_show(self, keywords: dict[str, Any]) -> Specialisation:
        """Specialises without a call, as for `wgsl`. A type left out takes its first choice."""
        declaration, known = self.declaration, self.static_names
        for name in keywords.keys() - known:
            hint = suggestion(name, known) or f"it has {', '.join(known) or 'none'}"
            raise ArgumentError(
                f"`{declaration.name}` has no `Const` or type variable `{name}`; {hint}"
            )
        defaults = {t.name: (t.choices or (F32,))[0].name for t in declaration.type_variables}
        given = self._with_defaults(self.constants, defaults | keywords)
        return self.specialise(given)

    def free_scalars(self, program: Program, values: Mapping[str, Any]) -> dict[str, Scalar]:
        """The types of the scalars whose values decide neither a size nor a type."""
        parameters = self.parameters.values()
        settled = {p.type for p in parameters if isinstance(values.get(p.name), Array | np.generic)}
        named = values.keys() - self.parameters.keys()
        settled.update(t for t in self.declaration.type_variables if t.name in named)
        names = {
            p.name
            for p in parameters
            if p.kind is Kind.SCALAR and (not isinstance(p.type, TypeVariable) or p.type in settled)
        }
        free = names - program.size_keys
        return {a.key: a.type for a in program.kernel.arguments if a.key in free}


def _callable(value: Any, what: str) -> Value:
    if isinstance(value, FunctionRef | Builtin):
        return value
    interface = getattr(value, "_interface", None)
    if isinstance(interface, Interface) and not interface.declaration.is_kernel:
        return FunctionRef(interface.declaration)
    if name := builtin_for(value):
        return Builtin(name)
    raise ArgumentError(f'{what} must be a Lanewise function, or a built-in\'s name such as "max"')


def builtin_for(value: Any) -> str | None:
    """The built-in that a name, one of Python's built-ins or a ufunc stands for."""
    if isinstance(value, Word):
        value = value.name
    name = value if isinstance(value, str) else str(getattr(value, "__name__", ""))
    same = isinstance(value, str | np.ufunc) or getattr(python_builtins, name, None) is value
    name = BUILT_IN_OF_UFUNC.get(name, name)
    return name if same and isinstance(builtins.NAMES.get(name), Builtin) else None
