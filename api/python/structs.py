"""`@lw.struct`."""

import dataclasses
import inspect
import sys
from collections.abc import Hashable
from copy import deepcopy
from functools import partial
from types import FunctionType
from typing import Annotated, Any, TypeVar, dataclass_transform, get_args, get_origin

from lanewise.array import records
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls import recipes
from lanewise.calls.recipes import Capture
from lanewise.calls.words import Word, word
from lanewise.frontend.check import builtins, operator_methods
from lanewise.frontend.embedded import OWN_STRUCT
from lanewise.frontend.values.aggregates import check_size
from lanewise.ir.builder import Builder
from lanewise.ir.types import Struct
from lanewise.python import source_text
from lanewise.python.captures import OfDefinition, Surroundings, description_of, type_capture
from lanewise.python.collecting import collect

C = TypeVar("C", bound=type)


@dataclass_transform()
def struct(definition: C, /) -> C:
    """Makes a class a struct for kernels, and a dataclass with a `dtype` for Python."""
    if not isinstance(definition, type) or definition.__bases__ != (object,):
        raise ArgumentError("`@lw.struct` goes above a class that has no base class")
    methods = {name: found for name, x in vars(definition).items() if (found := _as_method(x))}
    made: Any = (
        definition if "__dataclass_fields__" in vars(definition) else _as_dataclass(definition)
    )
    made._lanewise = description = Description(made, methods, sys._getframe(1).f_locals)
    made.dtype = description.type.dtype
    # So that Python can evaluate an annotation such as `Particle[n]`.
    made.__class_getitem__ = classmethod(lambda own, sizes: Word(own.__name__, (sizes,), own))
    collect(description)
    return definition


def _as_method(member: Any) -> tuple[str, FunctionType] | None:
    """Its decorator and its function, if it is a method that kernels can call."""
    decorator = type(member).__name__ if isinstance(member, staticmethod | property) else ""
    function = getattr(member, "fget" if decorator == "property" else "__func__", member)
    if not isinstance(function, FunctionType) or isinstance(member, classmethod):
        return None
    is_generated = function.__code__.co_filename == "<string>"  # as a dataclass's `__eq__` is
    is_operator = function.__name__ in operator_methods.NAMES and not is_generated
    return (decorator, function) if is_operator or not function.__name__.startswith("__") else None


def _as_dataclass(definition: type) -> type:
    names = list(inspect.get_annotations(definition))
    for name in names:
        default = vars(definition).get(name)
        if isinstance(default, Array) or not isinstance(default, Hashable):  # it is mutable
            setattr(definition, name, dataclasses.field(default_factory=partial(deepcopy, default)))
    has_default = [name in vars(definition) for name in names]
    # A dataclass takes its fields by position only if those with defaults come last.
    return dataclasses.dataclass(kw_only=has_default != sorted(has_default))(definition)


class Description:
    """What kernels need to know of a decorated class."""

    def __init__(self, made: Any, methods: dict[str, Any], around: dict[str, Any]) -> None:
        self.name, self._doc = made.__name__, vars(made).get("__doc__")
        module = sys.modules.get(made.__module__)
        names = {name: word(name) for name in builtins.NAMES} | vars(module or sys) | dict(around)
        self._fields = tuple(self._field(field, names) for field in dataclasses.fields(made))
        if not self._fields:
            raise ArgumentError(f"`{self.name}` has no fields; annotate one, as in `x: lw.f32`")
        if "__post_init__" in vars(made):
            raise ArgumentError(f"a kernel could not run the `__post_init__` of `{self.name}`")
        self._methods = []
        for name, (decorator, function) in methods.items():
            place = source_text.of(function)
            scope = Surroundings(function, recipes.snippet(*place)).with_value(self.name, made)
            self._methods.append((name, decorator, place, scope))
        type_ = recipes.type_from(_without_methods(self))
        assert isinstance(type_, Struct)
        check_size(Builder([]), type_)
        self.type = type_

    @property
    def is_live(self) -> bool:
        """Whether a method, its own or a field's, may follow Python variables."""
        inner = (description_of(getattr(type_, "struct", type_)) for _, type_, _ in self._fields)
        return bool(self._methods) or any(each.is_live for each in inner if each)

    def _field(self, field: dataclasses.Field[Any], names: dict[str, Any]) -> tuple[str, Any, Any]:
        what, annotation = f"the field `{field.name}` of `{self.name}`", field.type
        try:
            # As Python itself would have, had it not been quoted or postponed; it may be both.
            for _ in range(3):
                annotation = eval(annotation, names) if isinstance(annotation, str) else annotation
                if get_origin(annotation) is Annotated:
                    first, second, *_ = get_args(annotation)
                    annotation = second if first is Any else first
        except Exception as problem:
            raise ArgumentError(f"the type of {what} cannot be worked out: {problem}") from None
        capture = type_capture(annotation, _without_methods)
        if capture is None:
            example = "`lw.f32`, `lw.vec3[lw.f32]`, `lw.u8[4]` or another struct"
            raise ArgumentError(f"{what} needs a type such as {example}, not {annotation!r:.60}")
        factory = field.default_factory
        default = field.default if factory is dataclasses.MISSING else factory()
        if default is dataclasses.MISSING:
            return field.name, annotation, None
        data = records.field_array(default, recipes.type_from(capture), what).tobytes()
        return field.name, annotation, data

    def capture(self, of_definition: OfDefinition, has_methods: bool = True) -> Capture:
        fields = tuple(
            (x, type_capture(type_, of_definition), data) for x, type_, data in self._fields
        )
        methods = []
        for name, decorator, place, scope in self._methods if has_methods else ():
            captures = (OWN_STRUCT, of_definition(self)), *scope.captures(of_definition)
            methods.append((name, decorator, ("struct method", *place, self.name, captures)))
        return "struct", self.name, self._doc, fields, tuple(methods)


def _without_methods(description: Description) -> Capture:
    return description.capture(_without_methods, has_methods=False)
