"""What kernels and functions have in common: being compiled, called, pickled and shown."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import methodcaller
from threading import RLock
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lanewise.array.device_array import Array
from lanewise.array.recorder import active, expose
from lanewise.base.errors import DeviceError, LanewiseError
from lanewise.calls import recipes
from lanewise.calls.interface import Interface, Specialisation
from lanewise.calls.plans import MISSED, Plans
from lanewise.calls.recipes import Recipe
from lanewise.frontend.check.instances import Instance
from lanewise.frontend.program import raise_any
from lanewise.frontend.values.declarations import Declaration
from lanewise.ir import effects, nodes
from lanewise.ir.ops import Effect
from lanewise.ir.target import WEBGPU, Options, Target
from lanewise.ir.types import Scalar
from lanewise.programs.driver import Program
from lanewise.runtime import registry
from lanewise.runtime.device import Device
from lanewise.runtime.reference import ReferenceDevice

if TYPE_CHECKING:
    import inspect

    from lanewise.explain.views import Exhibit

# Modules can share functions through `Const[Callable]`, so one lock serves them all.
frontend_lock = RLock()
_SHADER_LANGUAGES = ("wgsl", "spirv", "spir-v", "spv", "glsl", "hlsl", "msl", "dxil")


class _OwnSignature:
    """Gives `inspect` an instance's signature. A property would be mistaken for the class's."""

    def __get__(self, instance: "Compiled | None", _: type) -> "inspect.Signature | None":
        from lanewise.calls.signatures import signature_of

        return None if instance is None else signature_of(instance._interface.declaration)


class Compiled(ABC):
    """A declaration and its options, with a program for each specialisation that is used."""

    __signature__ = _OwnSignature()
    _is_live = False
    """It follows Python variables, so it may mean something else at the next call."""

    def __init__(self, declaration: Declaration, options: Options) -> None:
        self.__name__ = declaration.name
        self.__doc__ = declaration.docstring
        self._interface = Interface(declaration)
        self._options = options
        self._programs: dict[Hashable, Program] = {}
        self._plans = Plans()
        self._derivatives: dict[Hashable, Compiled] = {}

    def __repr__(self) -> str:
        declaration = self._interface.declaration
        return f"<lanewise.{'Kernel' if declaration.is_kernel else 'Function'} {declaration}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if passes := self._options.passes:
            return methodcaller("_with_options", passes=passes), (self._with_options(passes=()),)
        recipe = recipes.recipe_of(self._interface.declaration)
        return type(self)._restore, (recipe, self._options.choices())

    @classmethod
    @lru_cache(maxsize=256)  # a worker unpickles the same kernel for every task
    def _restore(cls, recipe: Recipe, options: tuple[tuple[str, Any], ...]) -> Self:
        """Stored pickles name it, as `lanewise.Kernel._restore` or `lanewise.Function._restore`."""
        return cls(recipes.declaration_of(recipe), Options(**dict(options)))

    def __get__(self, *_: Any) -> Self:
        """With this, `help` shows it as a function."""
        return self

    def explain(self, /, target: Device | str = "webgpu", **consts: Any) -> str:
        """One self-contained HTML page with the source, the IR and the WGSL side by side."""
        from lanewise.explain.page import page_of

        return page_of([self._view(target, consts)])

    def _view(self, target: Device | str, consts: dict[str, Any]) -> "Exhibit":
        from lanewise.explain.views import view_of

        where = None if target == "webgpu" else target_named(target)
        return view_of(self._shown(consts), str(self._interface.declaration), where)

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
        return self._shown(consts).shader(target_named(target), "wgsl").text

    def spirv(self, /, target: Device | str = "webgpu", **consts: Any) -> bytes:
        """A SPIR-V module for Vulkan 1.1, with names and source lines. Arguments are `wgsl`'s."""
        in_vulkan = replace(target_named(target), spirv_has_cas=True)  # only wgpu lacks it
        code = self._shown(consts).shader(in_vulkan, "spirv").code
        assert isinstance(code, bytes)
        return code

    def ir(self, /, stage: str = "frontend", target: Device | str = "webgpu", **consts: Any) -> str:
        """The IR as the frontend made it, after the pass named `stage`, or fully "lowered".

        `ir.parse` reads it back. The frontend's stage comes after the user's own `passes`.
        """
        return str(self._after(stage, target_named(target), consts))

    def _after(
        self, stage: str, target: Target, consts: dict[str, Any]
    ) -> nodes.Kernel | nodes.Function:
        return self._shown(consts).stages_until(stage, target)[-1][1]

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if recorder := active.get():
            return recorder.call(self, args, keywords)
        result = self._plans.repeat(args, keywords)
        if result is MISSED:
            return self._plans.learn(self._call, args, keywords, self._free_scalars)
        return result

    def check(self, /, *args: Any, **keywords: Any) -> Any:
        """Makes the call on the reference, and raises at the first race, bad index or overflow."""
        from lanewise.ir.interpreter.checker import Checker

        copies: list[tuple[Array, Any]] = []

        def on_host(value: Any) -> Any:
            if not isinstance(value, Array):
                return tuple(map(on_host, value)) if type(value) is tuple else value
            expose(value)
            copy = next((copy for array, copy in copies if array._shares_memory(value)), None)
            if copy is None:
                copies.append((base := value._base(), copy := base.numpy()))
            dtype = value._type.time or value.dtype
            return np.ndarray(value.shape, dtype, copy, value._offset, value.strides)

        given = {name: on_host(value) for name, value in keywords.items()}
        positional = list(map(on_host, args))
        before = [copy.tobytes() for _, copy in copies]
        with ReferenceDevice(Checker):
            result = self(*positional, **given)
        for (array, copy), contents in zip(copies, before, strict=True):
            if copy.tobytes() != contents:
                array._overwrite(copy)
        return result

    @abstractmethod
    def _call(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Makes a call the long way: it checks the arguments, solves the sizes, and launches."""

    @abstractmethod
    def _general_program(self, choice: Specialisation) -> Program:
        """The program that a call with whole arrays would run."""

    def _free_scalars(
        self, program: Program, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> dict[int, tuple[str, Scalar]]:
        """The arguments of a call that only `program` reads, by position: their keys and types."""
        names = [*list(self._interface.parameters)[: len(args)], *keywords]
        values = dict(zip(names, [*args, *keywords.values()], strict=True))
        free = self._interface.free_scalars(program, values)
        return {k: (name, free[name]) for k, name in enumerate(names) if name in free}

    def _shown(self, keywords: dict[str, Any]) -> Program:
        return self._general_program(self._interface.choice_to_show(keywords))

    def _program_for(self, kernel: nodes.Kernel, name: str | None = None) -> Program:
        if self._options.passes:
            from lanewise.programs import user_passes

            with frontend_lock:  # a pass may keep state
                kernel = user_passes.apply(kernel, self._options.passes)
        return Program(kernel, self._options, name)

    def _with_options(self, **changed: Any) -> Self:
        """Stored pickles name it."""
        return type(self)(self._interface.declaration, replace(self._options, **changed))

    def _instance(self, choice: Specialisation) -> Instance:
        declaration = self._interface.declaration
        instances = declaration.unit.instances
        with frontend_lock:
            instance = instances.get(declaration, choice.types, choice.constants)
            raise_any(instances.complete([instance]))
        return instance

    def _needs_a_group(self) -> bool:
        """Whether it is a function that only a `groups` loop can call."""
        if self._interface.declaration.is_kernel:
            return False
        try:
            function = self._instance(self._interface.choice_to_show({})).function
        except LanewiseError:
            return False  # whoever compiles it reports that
        return bool(effects.of_function(function) & Effect.COOPERATES)


class Live(Compiled):
    """It follows Python variables, and forwards to a version compiled for their present values."""

    _is_live = True

    @abstractmethod
    def _current(self) -> Compiled:
        """That version."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("_interface", "_programs", "_plans"):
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


def target_named(target: Device | str) -> Target:
    if target == "webgpu":
        return WEBGPU
    if isinstance(target, str) and target.strip().lower() in _SHADER_LANGUAGES:
        raise DeviceError(
            f"{target!r} is a language, but the target says whose features and limits to write "
            'for: "webgpu", or a device. `.wgsl()` gives WGSL and `.spirv()` gives SPIR-V; for '
            "another language, translate either with naga, Tint or SPIRV-Cross"
        )
    return registry.device(target).target
