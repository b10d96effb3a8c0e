"""The derivatives of kernels and functions, which are kernels and functions themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

from lanewise.base.errors import ArgumentError
from lanewise.calls.callables import Compiled, Live, frontend_lock
from lanewise.calls.kernels import Kernel
from lanewise.calls.ufuncs import Function
from lanewise.frontend.check.derivatives import derived, request_for
from lanewise.frontend.values.declarations import Derivation
from lanewise.ir.derivatives.requests import Mode
from lanewise.ir.headings import Kind
from lanewise.module import callable_for

Wrt = str | tuple[str, ...] | None


def derivative(original: Compiled, mode: Mode, wrt: Any) -> Compiled:
    wrt = tuple(wrt) if isinstance(wrt, list) else wrt
    names = wrt if isinstance(wrt, tuple) else [wrt]
    if wrt is not None and not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"`wrt` is a parameter's name or a tuple of names, not {wrt!r:.60}")
    is_kernel = isinstance(original, Kernel)
    if original._is_live:
        return (_LiveKernel if is_kernel else _LiveFunction)(original, mode, wrt)
    declaration, known = original._interface.declaration, original._derivatives
    with frontend_lock:
        request = request_for(declaration, mode, wrt, _refuse)
        if request not in known:
            kind = KernelDerivative if is_kernel else FunctionDerivative
            made = kind(derived(declaration, request), original._options)
            made._refuse_early()
            known[request] = made
    return known[request]


def _refuse(message: str, fix: str) -> NoReturn:
    raise ArgumentError(f"{message}; {fix}")


class _Derivative(Compiled):
    """A `d_` argument that is left out is not made of zeros: code without it is compiled."""

    @cached_property
    def _derivation(self) -> Derivation:
        found = self._interface.declaration.derivation
        assert found is not None
        return found

    @cached_property
    def _variants(self) -> dict[frozenset[str], Compiled]:
        return {}

    def _refuse_early(self) -> None:
        """Raises now what every call would. Of several `d_` arguments, one may omit the cause."""
        interface = self._interface
        is_fixed = not interface.declaration.is_generic and interface.is_callable_with()
        if is_fixed and len(self._derivation.layout.seeds) < 2:
            self._instance(interface.choice_to_show({}))

    def _call_variant(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        original, request = self._derivation.original, self._derivation.request
        names = list(self._interface.parameters)
        if len(args) > len(names) or not keywords.keys().isdisjoint(names[: len(args)]):
            self._interface.bind(args, keywords, list(keywords))  # which says what is wrong
        given = dict(zip(names, args, strict=False)) | dict(keywords)
        omitted = frozenset(
            x for x in self._derivation.layout.seeds.values() if given.get(x) is None
        )
        if omitted not in self._variants:
            with frontend_lock:
                declaration = derived(original, replace(request, omitted=omitted))
            self._variants[omitted] = callable_for(declaration, self._options)
            if not omitted:
                self._variants[omitted]._programs = self._programs
        return self._variants[omitted]._call(
            (), {k: x for k, x in given.items() if k not in omitted}
        )


class KernelDerivative(_Derivative, Kernel):
    """What `lw.vjp` and `lw.jvp` give for a kernel."""

    def _call(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        original, request = self._derivation.original, self._derivation.request
        results = self._call_variant(args, keywords)
        if request.mode == "jvp":
            return results
        # A kernel's output is an array, so the gradient of a scalar comes as an array of one.
        kinds = {p.name: p.kind for p in original.parameters}
        each = zip(request.names, results if len(request.names) > 1 else [results], strict=True)
        found = tuple(x[0] if kinds[name] is Kind.SCALAR else x for name, x in each)
        return found[0] if isinstance(request.wrt, str) else found


class FunctionDerivative(_Derivative, Function):
    """What all four give for a function."""

    def _call(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        return self._call_variant(args, keywords)


class _Following(Live):
    """The derivative of a decorated `def`, which follows the variables that it captures."""

    def __init__(self, original: Any, mode: Mode, wrt: Wrt) -> None:
        self._original, self._mode, self._wrt = original, mode, wrt
        self._options = original._options
        current = self._current()
        self.__name__, self.__doc__ = current.__name__, current.__doc__

    def _current(self) -> Compiled:
        original = self._original._current()
        if vars(self).get("_latest", (None,))[0] is not original:
            self._latest = original, derivative(original, self._mode, self._wrt)
        return self._latest[1]


class _LiveKernel(_Following, Kernel):
    """That of an `@lw.kernel`."""


class _LiveFunction(_Following, Function):
    """That of an `@lw.function`."""
