"""What kernels and functions have in common: binding arguments, specialising, and showing code."""

import builtins as python_builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from threading import RLock
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from lanewise import recipes
from lanewise.array import host_values
from lanewise.array.device_array import Array
from lanewise.array.recorder import active
from lanewise.base.errors import ArgumentError, DeviceError, LanewiseError, counted, suggestion
from lanewise.calls.execution import Call
from lanewise.calls.plans import MISSED, Plans
from lanewise.calls.words import Word
from lanewise.frontend.check import builtins
from lanewise.frontend.check.calls import Evidence
from lanewise.frontend.check.context import TypeBindings
from lanewise.frontend.check.instances import Instance
from lanewise.frontend.program import raise_any
from lanewise.frontend.values.declarations import CALLABLE, WEAK_FLOAT, Declaration, Kind, Parameter
from lanewise.frontend.values.kinds import (
    INT,
    Builtin,
    FunctionRef,
    Literal,
    Pack,
    Typed,
    TypeVariable,
    Value,
)
from lanewise.ir.nodes import constant
from lanewise.ir.ops import BUILT_IN_OF_UFUNC
from lanewise.ir.target import WEBGPU, Options, Target
from lanewise.ir.types import BOOL, F32, F64, Scalar, Tuple, Type, element_of, from_dtype
from lanewise.programs.driver import Program
from lanewise.runtime import registry
from lanewise.runtime.device import Device
from lanewise.runtime.reference import ReferenceDevice

if TYPE_CHECKING:
    import inspect

    from lanewise.explain.views import View

# Modules can share functions through `Const[Callable]`, so one lock serves them all.
frontend_lock = RLock()
_SHADER_LANGUAGES = ("wgsl", "spirv", "spir-v", "spv", "glsl", "hlsl", "msl", "dxil")


@dataclass(frozen=True, slots=True)
class Specialisation:
    types: TypeBindings
    constants: dict[str, Value]

    @property
    def key(self) -> Hashable:
        values = (repr(v.value) if isinstance(v, Literal) else v for v in self.constants.values())
        return *self.types.values(), *values


_PLAIN = Specialisation({}, {})
# A call's result; the call, if a plan can repeat it; and what makes a result of its `Out` arrays.
Outcome: TypeAlias = tuple[Any, Call | None, Callable[[Sequence[Any]], Any]]


def python_value(value: Value) -> Any:
    """A default or a constant, as a caller would write it."""
    if isinstance(value, Pack):
        return tuple(map(python_value, value.items))
    return (
        value.value
        if isinstance(value, Literal)
        else value.inst.attr
        if isinstance(value, Typed)
        else value
    )


def split_tuples(name: str, type_: Type, value: Any, what: str) -> Iterator[tuple[str, Type, Any]]:
    """Pairs each scalar or vector in `type_` with its part of `value`."""
    if not isinstance(type_, Tuple):
        yield name, type_, value
    elif not isinstance(value, tuple | list) or len(value) != len(type_.items):
        raise ArgumentError(f"{what} must be a tuple of {counted(len(type_.items), 'value')}")
    else:
        for position, (item, part) in enumerate(zip(type_.items, value, strict=True)):
            yield from split_tuples(f"{name}.{position}", item, part, what)


class _OwnSignature:
    """Gives `inspect` an instance's signature. A property would be mistaken for the class's."""

    def __get__(self, instance: "Compiled | None", _: type) -> "inspect.Signature | None":
        from lanewise.calls.signatures import signature_of

        return None if instance is None else signature_of(instance._declaration)


class Compiled(ABC):
    __signature__ = _OwnSignature()
    _is_live = False
    """It follows Python variables, so it may mean something else at the next call."""

    def __init__(self, declaration: Declaration, options: Options) -> None:
        self.__name__ = declaration.name
        self.__doc__ = declaration.docstring
        self._declaration = declaration
        self._options = options
        self._parameters = {parameter.name: parameter for parameter in declaration.parameters}
        self._programs: dict[Hashable, Program] = {}
        self._plans = Plans()

    def __repr__(self) -> str:
        kind = "Kernel" if self._declaration.is_kernel else "Function"
        return f"<lanewise.{kind} {self._declaration}>"

    def __reduce__(self) -> tuple[Any, ...]:
        options = tuple(asdict(self._options).items())
        return recipes.restore, (recipes.recipe_of(self._declaration), options)

    def __get__(self, *_: Any) -> Self:
        """With this, `help` shows it as a function."""
        return self

    def explain(self, /, target: Device | str = "webgpu", **consts: Any) -> str:
        """One self-contained HTML page with the source, the IR and the WGSL side by side."""
        from lanewise.explain.page import page_of

        return page_of([self._view(target, consts)])

    def _view(self, target: Device | str, consts: dict[str, Any]) -> "View":
        from lanewise.explain.views import view_of

        where = None if target == "webgpu" else target_named(target)
        return view_of(self._shown(consts), str(self._declaration), where)

    def _repr_html_(self) -> str | None:
        from lanewise.explain.page import framed

        try:
            return framed(self.explain(), repr(self))
        except LanewiseError:  # it needs a `Const`, or its first type does not suit it
            return None

    def wgsl(self, /, target: Device | str = "webgpu", **consts: Any) -> str:
        """The WGSL for `target`: "webgpu", which needs no device, or a device.

        Keywords give `Const` values, and type variables as in `T="f32"`. A type variable that is
        left out takes its first choice.
        """
        return self._shown(consts).shader(target_named(target)).text

    def ir(self, /, stage: str = "frontend", target: Device | str = "webgpu", **consts: Any) -> str:
        """The IR as the frontend made it, after the pass named `stage`, or fully "lowered"."""
        return self._shown(consts).ir(stage, target_named(target))

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if recorder := active.get():
            return recorder.call(self, args, keywords)
        values = (*args, *keywords.values()) if keywords else args
        form: Any = (*keywords, *[v._form if type(v) is Array else type(v) for v in values])
        if known := self._plans.get(form):
            plan = known[2].get(known[1](values))
            if plan and (result := plan.run(values)) is not MISSED:
                return result
        result, call, finish = self._call(args, keywords)
        if call and call.is_resident and not call.device.is_staging:
            names = map(self._slot, [*list(self._parameters)[: len(args)], *keywords])
            named = dict(zip(names, values, strict=True))
            self._plans.learn(form, named, call, self._free_scalars(call.program, named), finish)
        return result

    def check(self, /, *args: Any, **keywords: Any) -> Any:
        """Makes the call on the reference, and raises at the first race, bad index or overflow."""
        from lanewise.ir.interpreter.checker import Checker

        copies: dict[int, tuple[Array, Any]] = {}

        def on_host(value: Any) -> Any:
            if isinstance(value, Array):
                return copies.setdefault(id(value._memory), (value, value.numpy()))[1].reshape(
                    value.shape
                )
            return tuple(map(on_host, value)) if type(value) is tuple else value

        given = {name: on_host(value) for name, value in keywords.items()}
        positional = list(map(on_host, args))
        before = {key: copy.tobytes() for key, (_, copy) in copies.items()}
        with ReferenceDevice(Checker):
            result = self(*positional, **given)
        for key, (array, copy) in copies.items():
            if copy.tobytes() != before[key]:
                with array.device.lock:
                    array.device.write(array._memory, 0, host_values.as_bytes(copy))
        return result

    @abstractmethod
    def _call(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Outcome: ...

    def _slot(self, name: str) -> str:
        return name

    def _free_scalars(self, program: Program, values: Mapping[str, Any]) -> dict[str, Scalar]:
        """The scalars whose values decide neither a size nor a type."""
        parameters = self._parameters.values()
        settled = {p.type for p in parameters if isinstance(values.get(p.name), Array | np.generic)}
        named = values.keys() - self._parameters.keys()
        settled.update(t for t in self._declaration.type_variables if t.name in named)
        names = {
            p.name
            for p in parameters
            if p.kind is Kind.SCALAR and (not isinstance(p.type, TypeVariable) or p.type in settled)
        }
        free = names - program.size_keys
        return {a.key: a.type for a in program.kernel.arguments if a.key in free}

    @abstractmethod
    def _general_program(self, choice: Specialisation) -> Program:
        """The program that a call with whole arrays would run."""

    def _shown(self, keywords: dict[str, Any]) -> Program:
        return self._general_program(self._shown_choice(keywords))

    def _shown_choice(self, keywords: dict[str, Any]) -> Specialisation:
        declaration = self._declaration
        constants = [p for p in declaration.parameters if p.kind is Kind.CONST]
        known = [*(p.name for p in constants), *(t.name for t in declaration.type_variables)]
        for name in keywords.keys() - known:
            hint = suggestion(name, known) or f"it has {', '.join(known) or 'none'}"
            raise ArgumentError(
                f"`{declaration.name}` has no `Const` or type variable `{name}`; {hint}"
            )
        defaults = {t.name: (t.choices or (F32,))[0].name for t in declaration.type_variables}
        given = self._with_defaults(constants, defaults | keywords)
        return self._specialise(given)

    def _with_options(self, **changed: Any) -> Self:
        return type(self)(self._declaration, replace(self._options, **changed))

    def _label(self, name: str) -> str:
        return f"`{name}` of `{self.__name__}`"

    def _bind(
        self, args: Sequence[Any], keywords: Mapping[str, Any], extra: Sequence[str]
    ) -> dict[str, Any]:
        """The arguments by name, with defaults. `extra` are other names allowed as keywords."""
        names, declaration = self._parameters, self._declaration
        if len(args) > len(names):
            wanted = counted(len(names), "argument")
            raise ArgumentError(f"`{declaration}` takes {wanted}, and {len(args)} were given")
        given = dict(zip(names, args, strict=False))
        for name, value in keywords.items():
            if name in given:
                raise ArgumentError(f"{self._label(name)} is given twice")
            if (
                name not in names
                and name not in extra
                and name not in map(str, declaration.type_variables)
            ):
                hint = suggestion(name, [*names, *extra]) or f"its signature is `{declaration}`"
                raise ArgumentError(f"`{self.__name__}` has no parameter `{name}`; {hint}")
            given[name] = value
        return self._with_defaults(declaration.parameters, given)

    def _with_defaults(
        self, parameters: Sequence[Parameter], given: dict[str, Any]
    ) -> dict[str, Any]:
        for parameter in parameters:
            if parameter.name not in given:
                if parameter.default is None and parameter.kind is not Kind.OUT:
                    signature = self._declaration
                    raise ArgumentError(
                        f"`{parameter.name}` is missing in the call of `{signature}`"
                    )
                given[parameter.name] = parameter.default and python_value(parameter.default)
        return given

    def _specialise(self, given: Mapping[str, Any]) -> Specialisation:
        declaration = self._declaration
        if not declaration.is_generic:
            return _PLAIN
        evidence = Evidence({}, {}, {})
        constants = {}
        for p in declaration.parameters:
            if p.kind is Kind.CONST:
                constants[p.name] = self._constant(p, given[p.name])
            elif given.get(p.name) is not None:
                for _, type_, value in split_tuples(
                    p.name, p.type, given[p.name], self._label(p.name)
                ):
                    if isinstance(variable := element_of(type_), TypeVariable):
                        self._gather(evidence, p, variable, value)
        types: TypeBindings = {}
        for variable in declaration.type_variables:
            if variable.name in given and variable.name not in self._parameters:
                evidence.exact[variable] = host_values.named_type(
                    given[variable.name], variable.name
                )
            chosen = evidence.choose(variable)
            if chosen is None:
                raise self._no_type_fits(variable, evidence)
            types[variable] = chosen
        return Specialisation(types, constants)

    def _gather(self, evidence: Evidence, p: Parameter, variable: Scalar, value: Any) -> None:
        what = self._label(p.name)
        if host_values.converts_by_value(value):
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
        what = self._label(variable.name)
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
        what, type_ = self._label(parameter.name), element_of(parameter.type)
        if type_ is CALLABLE:
            return _callable(value, what)
        if type_ is WEAK_FLOAT and isinstance(value, float):
            return Literal(float(value), parameter.span)
        if type_ is INT and type(value) is int and value.bit_length() <= 64:
            return Literal(value, parameter.span)
        number = host_values.scalar(value, F64 if type_ is WEAK_FLOAT else type_, what)
        if type_ in (INT, WEAK_FLOAT):
            return Literal(number, parameter.span)
        return Typed(constant(type_, number, parameter.name), type_)

    def _instance(self, choice: Specialisation) -> Instance:
        instances = self._declaration.unit.instances
        with frontend_lock:
            instance = instances.get(self._declaration, choice.types, choice.constants)
            raise_any(instances.complete([instance]))
        return instance


def _callable(value: Any, what: str) -> Value:
    if isinstance(value, FunctionRef | Builtin):
        return value
    if isinstance(value, Compiled) and not value._declaration.is_kernel:
        return FunctionRef(value._declaration)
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


def target_named(target: Device | str) -> Target:
    if target == "webgpu":
        return WEBGPU
    if isinstance(target, str) and target.strip().lower() in _SHADER_LANGUAGES:
        raise DeviceError(
            f"{target!r} is a language, and Lanewise writes only WGSL. The target says whose "
            'features and limits to write it for: "webgpu", or a device. For another language, '
            "translate the WGSL with naga or Tint"
        )
    return registry.device(target).target
