"""`@lw.kernel` and `@lw.function`."""

from collections.abc import Callable
from operator import is_
from typing import Any, overload

import numpy as np

from lanewise.array.recorder import active
from lanewise.base.errors import ArgumentError, Code
from lanewise.base.lru import LRU
from lanewise.calls import recipes
from lanewise.calls.callables import Compiled, frontend_lock
from lanewise.calls.kernels import Kernel
from lanewise.calls.recipes import Capture, Recipe
from lanewise.calls.ufuncs import Function
from lanewise.ir.target import Options
from lanewise.module import callable_for, options_from
from lanewise.python import source_text
from lanewise.python.captures import Surroundings, can_change_within

_MOST_VERSIONS = 32
_COMPILED_STATE = ("_interface", "_programs", "_plans")


@overload
def kernel(definition: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(*, workgroup: Any = None, **options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(definition: Any = None, /, *, workgroup: Any = None, **options: Any) -> Any:
    """Compiles a Python `def` as a kernel. The options are those of `lw.compile`."""
    sizes = tuple(workgroup) if isinstance(workgroup, tuple | list) else (workgroup,)
    sizes = tuple(int(size) if isinstance(size, np.integer) else size for size in sizes)
    if workgroup is not None and not all(isinstance(size, int | str) for size in sizes):
        raise ArgumentError(
            f"`workgroup` takes ints, or the names of `Const` parameters, not {workgroup!r:.60}"
        )
    settings = options_from(options), None if workgroup is None else sizes
    if definition is None:
        return lambda given: _DecoratedKernel(given, *settings)
    return _DecoratedKernel(definition, *settings)


@overload
def function(definition: Callable[..., Any], /) -> Function: ...
@overload
def function(**options: Any) -> Callable[[Callable[..., Any]], Function]: ...
def function(definition: Any = None, /, **options: Any) -> Any:
    """Compiles a Python `def` as a function. The options are those of `lw.compile`."""
    chosen = options_from(options)
    if definition is None:
        return lambda given: _DecoratedFunction(given, chosen)
    return _DecoratedFunction(definition, chosen)


class _Decorated(Compiled):
    """A decorated `def`. It forwards to a version compiled for the values that it now captures."""

    _is_live = True

    def __init__(self, definition: Any, options: Options, workgroup: Any = None) -> None:
        place = source_text.of(definition)
        self.__name__, self.__doc__ = definition.__name__, definition.__doc__
        self.__module__, self.__qualname__ = definition.__module__, definition.__qualname__
        self._options = options
        self._head = "python", *place, isinstance(self, Kernel), workgroup
        self._scope = Surroundings(definition, recipes.snippet(*place))
        self._versions: LRU[Recipe, Compiled] = LRU(_MOST_VERSIONS)
        self._latest: tuple[list[Any], Compiled] | None = None
        if self._is_complete(set()):
            self._current()

    def _is_complete(self, seen: set["_Decorated"]) -> bool:
        """Whether every name that this `def` and its callees use has been defined yet."""
        seen.add(self)
        callees = (found for found in self._scope.look_up() if isinstance(found, _Decorated))
        return self._scope.is_complete() and all(c in seen or c._is_complete(seen) for c in callees)

    def _current(self) -> Compiled:
        found, latest = self._scope.look_up(), self._latest
        if latest and all(map(is_, found, latest[0])):
            return latest[1]
        recipe = self._recipe(())
        with frontend_lock:
            compiled = self._versions.get(
                recipe, lambda: callable_for(recipes.declaration_of(recipe), self._options)
            )
        self._latest = None if any(map(can_change_within, found)) else (found, compiled)
        return compiled

    def _recipe(self, callers: tuple["_Decorated", ...]) -> Recipe:
        chain = (*callers, self)

        def of_function(callee: Compiled) -> Capture:
            if not isinstance(callee, _Decorated):
                return "function", recipes.recipe_of(callee._interface.declaration)
            if callee not in chain:
                return "function", callee._recipe(chain)
            cycle = " -> ".join(each.__name__ for each in (*chain[chain.index(callee) :], callee))
            return recipes.refused(f"is recursive: {cycle}", "write it as a loop", Code.CYCLE)

        return *self._head, self._scope.captures(of_function)

    def __getattr__(self, name: str) -> Any:
        if name not in _COMPILED_STATE:
            raise AttributeError(f"a kernel or function has no attribute {name!r}")
        return getattr(self._current(), name)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if recorder := active.get():
            return recorder.call(self, args, keywords)
        return self._current()(*args, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._current().__reduce__()

    def _with_options(self, **changed: Any) -> Any:
        return self._current()._with_options(**changed)


class _DecoratedKernel(_Decorated, Kernel):
    """What `@lw.kernel` gives."""


class _DecoratedFunction(_Decorated, Function):
    """What `@lw.function` gives."""
