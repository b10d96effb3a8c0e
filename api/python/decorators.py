"""`@lw.kernel` and `@lw.function`."""

from collections.abc import Callable
from functools import partial
from operator import is_
from typing import Any, Unpack, overload

import numpy as np

from lanewise.base.errors import ArgumentError, Code, CompileError
from lanewise.base.lru import LRU
from lanewise.calls import recipes
from lanewise.calls.callables import Compiled, Live, frontend_lock
from lanewise.calls.kernels import Kernel
from lanewise.calls.recipes import Capture, Recipe
from lanewise.calls.ufuncs import Function
from lanewise.frontend.check.structs import methods_of
from lanewise.ir.target import Options
from lanewise.module import OptionValues, callable_for, options_from
from lanewise.python import source_text
from lanewise.python.captures import Surroundings, can_change_within
from lanewise.python.collecting import Unparsed, collect
from lanewise.python.methods import Method, instance_parameter
from lanewise.python.structs import Description

_MOST_VERSIONS = 32


@overload
def kernel(definition: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(
    *, workgroup: Any = None, **options: Unpack[OptionValues]
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(definition: Any = None, /, *, workgroup: Any = None, **options: Any) -> Any:
    """Compiles a Python `def` as a kernel. The options are those of `lw.compile`."""
    sizes = tuple(workgroup) if isinstance(workgroup, tuple | list) else (workgroup,)
    sizes = tuple(int(size) if isinstance(size, np.integer) else size for size in sizes)
    if workgroup is not None and not all(isinstance(size, int | str) for size in sizes):
        raise ArgumentError(
            f"`workgroup` takes ints, or the names of `Const` parameters, not {workgroup!r:.60}"
        )
    settings = options_from(options, "workgroup"), None if workgroup is None else sizes
    if definition is None:
        return lambda given: _decorate(_DecoratedKernel, given, *settings)
    return _decorate(_DecoratedKernel, definition, *settings)


@overload
def function(definition: Callable[..., Any], /) -> Function: ...
@overload
def function(**options: Unpack[OptionValues]) -> Callable[[Callable[..., Any]], Function]: ...
def function(definition: Any = None, /, **options: Any) -> Any:
    """Compiles a Python `def` as a function. The options are those of `lw.compile`."""
    chosen = options_from(options)
    if definition is None:
        return lambda given: _decorate(_DecoratedFunction, given, chosen)
    return _decorate(_DecoratedFunction, definition, chosen)


def _decorate(
    kind: type["_Decorated"], definition: Any, options: Options, workgroup: Any = None
) -> Any:
    place = source_text.of(definition)
    make = partial(kind, definition, place, options, workgroup)
    try:
        made = Method(definition, make) if instance_parameter(definition) else make()
    except CompileError as problem:
        if not collect(stand_in := Unparsed(problem)):
            raise
        return stand_in
    if not collect(made) and isinstance(made, _Decorated) and made._is_complete(set()):
        made._current()
    return made


class _Decorated(Live):
    """A decorated `def`. It forwards to a version compiled for the values that it now captures."""

    _binding: tuple[int, int] | None = None
    """For a method, the identities of it and of the instance that it is bound to."""

    def __init__(
        self, definition: Any, place: tuple[str, int, str], options: Options, workgroup: Any
    ) -> None:
        self._instance_name = instance_parameter(definition)
        is_method = self._instance_name is not None
        self.__name__, self.__doc__ = definition.__name__, definition.__doc__
        self.__module__, self.__qualname__ = definition.__module__, definition.__qualname__
        self.__wrapped__ = definition  # where `inspect` and IPython look for the source
        self._options = options
        self._head = (
            "method" if is_method else "python",
            *place,
            isinstance(self, Kernel),
            workgroup,
        )
        self._scope = Surroundings(definition, recipes.snippet(*place, is_method))
        self._versions: LRU[Recipe, Compiled] = LRU(_MOST_VERSIONS)
        # A list, so that a method's bindings share it.
        self._latest: list[tuple[list[Any], Compiled] | None] = [None]

    def _bound_to(self, instance: Any) -> "_Decorated":
        """The method with this `self`. Instances that capture equal values share one version."""
        assert self._instance_name is not None
        bound = object.__new__(type(self))
        vars(bound).update(vars(self))
        bound._scope = self._scope.with_value(self._instance_name, instance)
        bound._binding = id(self._versions), id(instance)
        return bound

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _Decorated) and self._binding:
            return self._binding == other._binding
        return self is other

    def __hash__(self) -> int:
        return hash(self._binding or id(self))

    def _is_complete(self, seen: set["_Decorated"]) -> bool:
        """Whether every name that this `def` and its callees use has been defined yet."""
        seen.add(self)
        callees = (found for found in self._scope.look_up() if isinstance(found, _Decorated))
        return self._scope.is_complete() and all(c in seen or c._is_complete(seen) for c in callees)

    def _current(self) -> Compiled:
        found, latest = self._scope.look_up(), self._latest[0]
        if latest and all(map(is_, found, latest[0])):
            return latest[1]
        recipe = self._recipe((), ())
        with frontend_lock:
            compiled = self._versions.get(
                recipe, lambda: callable_for(recipes.declaration_of(recipe), self._options)
            )
        self._latest[0] = None if any(map(can_change_within, found)) else (found, compiled)
        return compiled

    def _recipe(
        self, callers: tuple["_Decorated", ...], structs: tuple[Description, ...]
    ) -> Recipe:
        return *self._head, self._scope.captures(partial(_captured, (*callers, self), structs))


class _DecoratedKernel(_Decorated, Kernel):
    """What `@lw.kernel` gives."""


class _DecoratedFunction(_Decorated, Function):
    """What `@lw.function` gives."""


def struct_methods(description: Description) -> list[Callable[[], Any]]:
    """For each method of a struct, a function that checks it and gives its declaration."""
    methods = methods_of(recipes.type_from(_captured((), (), description))).values()
    return [partial(lambda own: own.resolve().declaration, method) for method in methods]


def _captured(
    chain: tuple[_Decorated, ...], structs: tuple[Description, ...], found: Compiled | Description
) -> Capture:
    """`chain` are the functions through which it was reached, and `structs` are the classes."""
    if isinstance(found, Description):
        if found in structs:
            return "enclosing struct", found.name
        # To name a struct is not to call its methods, so they start a new chain.
        return found.capture(partial(_captured, (), (*structs, found)))
    if not isinstance(found, _Decorated):
        return "function", recipes.recipe_of(found._interface.declaration)
    if found not in chain:
        return "function", found._recipe(chain, structs)
    cycle = " -> ".join(each.__name__ for each in (*chain[chain.index(found) :], found))
    return recipes.refused(f"is recursive: {cycle}", "write it as a loop", Code.CYCLE)
