"""Specialises declarations into IR, each once for a choice of types, constants and arrays.

A call needs only its callee's signature, so bodies are built from a work list rather than by
recursion. A function that takes arrays is built for the very buffers that it gets, since WGSL
cannot pass them portably.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from lanewise.base import limits
from lanewise.base.collector import collector_paused
from lanewise.base.errors import Code, CompileError, Diagnostic, error
from lanewise.base.source import Span
from lanewise.frontend.check.context import Context, TypeBindings
from lanewise.frontend.check.functions import build_function
from lanewise.frontend.check.kernels import build_kernel
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import Abandoned, Literal, Value
from lanewise.frontend.values.variables import Lessons
from lanewise.ir import effects, placement
from lanewise.ir.callgraph import callees_first, calls_in
from lanewise.ir.headings import Kind
from lanewise.ir.nodes import Function, Inst, Kernel, constant, parameter, walk
from lanewise.ir.ops import Effect
from lanewise.ir.types import VOID, Type, map_scalars, stored

_MOST_ROUNDS = 24
"""The limit on rounds of checking that decide the type of no further variable."""


@dataclass(eq=False, slots=True)
class Instance:
    """A declaration's IR, for one choice of its types, constants and arrays."""

    owner: "Instances"
    """The collection that holds this instance and its callees, whichever module they come from."""
    declaration: Declaration
    types: TypeBindings
    statics: dict[str, Value]
    workgroup: tuple[int, ...]
    result: Type
    function: Function
    """The function's IR. For a kernel, this is the code that runs on the host."""
    depth: int
    """The length of the chain of generic calls that led to this instance."""
    kernel: Kernel | None = None
    built: bool = False
    errors: list[Diagnostic] = field(default_factory=list)

    def adopt(self, prebuilt: Kernel | Function) -> None:
        self.built = True
        if isinstance(prebuilt, Kernel):
            self.kernel = prebuilt
        else:
            self.function = prebuilt

    @property
    def roots(self) -> list[Function]:
        return [self.function, *(loop.body for loop in (self.kernel.loops if self.kernel else ()))]


class Instances:
    """All the instances of a program, with those whose bodies are yet to be built."""

    def __init__(self, remembers_values: bool = False) -> None:
        self.values: dict[Span, dict[Instance | None, Value]] | None = None
        """For an editor: what each expression stood for, in each instance."""
        if remembers_values:
            self.values = {}
        self._by_key: dict[Hashable, Instance] = {}
        self._by_function: dict[Function, Instance] = {}
        self._deriving: list[Function] = []

    def values_at(self, span: Span) -> list[Value]:
        return list((self.values or {}).get(span, {}).values())

    def get(
        self,
        declaration: Declaration,
        types: TypeBindings,
        statics: dict[str, Value],
        workgroup: tuple[int, ...] = (),
        caller: Instance | None = None,
    ) -> Instance:
        """Finds or creates an instance. A new one has no body until `complete` builds it."""
        constants = (repr(v.value) if isinstance(v, Literal) else v for v in statics.values())
        key = declaration, tuple(types.items()), tuple(constants), workgroup
        if key not in self._by_key:
            depth = caller.depth + 1 if caller and declaration.is_generic else 0
            if depth > limits.NESTING:
                message = f"`{declaration.name}` is specialised without end, by recursion"
                raise error(Code.LIMIT, message, declaration.span, "write it as a loop")
            result = map_scalars(declaration.result, lambda scalar: types.get(scalar, scalar))
            by_value = (p for p in declaration.parameters if p.kind is Kind.SCALAR)
            params = [parameter(stored(p.concrete(types)), p.name) for p in by_value]
            function = Function(
                "_".join([declaration.identifier, *map(str, types.values())]),
                () if declaration.is_kernel else tuple(params),
                stored(result),
                span=declaration.span,
                from_prelude=declaration.unit.is_prelude,
            )
            if not (declaration.is_kernel or declaration.unit.is_prelude):
                function.heading = declaration.heading(types, statics)
            instance = Instance(
                self, declaration, types, statics, workgroup, result, function, depth
            )
            if declaration.prebuilt:
                instance.adopt(declaration.prebuilt)
            self._by_key[key] = self._by_function[instance.function] = instance
        return self._by_key[key]

    @collector_paused()
    def complete(self, roots: Iterable[Instance]) -> list[Diagnostic]:
        """Builds `roots` and everything that they call, and gives the errors in them."""
        reached = dict.fromkeys(roots)
        pending, specialised = list(reversed(reached)), 0
        while pending:
            instance = pending.pop()
            if not instance.built:
                (self._derive if instance.declaration.derivation else _build)(instance)
                specialised += instance.depth > 0
            if specialised > limits.SPECIALISATIONS:
                message = f"this needs more than {limits.SPECIALISATIONS:,} specialisations"
                fix = "make some `Const` parameters ordinary ones"
                return [Diagnostic(Code.LIMIT, message, instance.declaration.span, fix)]
            if any(found.code is Code.LIMIT for found in instance.errors):
                break
            for call in (call for root in instance.roots for call in calls_in(root)):
                callee = self._by_function.get(call.attr)  # prebuilt code's callees have none
                if callee and callee not in reached:
                    reached[callee] = None
                    pending.append(callee)
        errors = [found for instance in reached for found in instance.errors]
        functions = [root for instance in reached for root in instance.roots]
        try:
            placement.check_calls(functions)
        except CompileError as problem:
            return [*errors, *problem.diagnostics]
        if any(found.code is Code.LIMIT for found in errors):
            return errors
        _end_lanes_at_failed_asserts(functions)
        kernels = (instance.kernel for instance in reached if instance.kernel)
        return errors + [found for kernel in kernels for found in placement.check_kernel(kernel)]

    def _derive(self, instance: Instance) -> None:
        from lanewise.ir.derivatives import functions, kernels

        declaration, derivation = instance.declaration, instance.declaration.derivation
        assert derivation is not None
        request, layout, made = derivation.request, derivation.layout, instance.function
        original = self.get(
            derivation.original, instance.types, instance.statics, instance.workgroup
        )
        instance.built = True
        self._deriving.append(made)
        try:
            if errors := self.complete([original]):
                raise CompileError(*errors)
            if not set(self._deriving).isdisjoint(callees_first(*original.roots)):
                message = f"recursion is not possible on a GPU: `{made.name}` needs itself"
                raise error(Code.CYCLE, message, declaration.span, "write it as a loop")
            if original.kernel:
                heading = declaration.heading(instance.types, instance.statics)
                instance.kernel = kernels.derivative(original.kernel, heading, request, layout)
            else:
                functions.define(made, original.function, request, layout)
        except CompileError as problem:
            instance.errors = list(problem.diagnostics)
        finally:
            self._deriving.pop()


def _build(instance: Instance) -> None:
    declaration, lessons = instance.declaration, Lessons()
    idle_rounds = most_decided = 0
    while idle_rounds < _MOST_ROUNDS:
        lessons.changed, lessons.met_f64 = False, {}
        cx = Context(declaration.unit, instance, lessons)
        try:
            if declaration.is_kernel:
                instance.kernel = build_kernel(cx)
            else:
                build_function(cx)
        except CompileError as problem:
            cx.errors += problem.diagnostics
        except Abandoned:
            pass
        cx.errors += lessons.widths.errors
        lessons.changed |= lessons.widths.finish_round()
        if not lessons.changed and not cx.errors and lessons.indexed - lessons.in_memory:
            lessons.in_memory |= lessons.indexed
            lessons.changed = True
        if not lessons.changed or any(found.code is Code.LIMIT for found in cx.errors):
            break
        # A type may travel back through a row of variables, one variable a round.
        decided = sum(decider is not None for _, decider in lessons.types.values())
        idle_rounds += decided <= most_decided
        most_decided = max(most_decided, decided)
    else:
        message = f"the types of the variables in `{declaration.name}` do not settle"
        fix = "annotate those that start from a literal, as in `total: u64 = 0`"
        cx.errors = [Diagnostic(Code.ANNOTATION, message, declaration.span, fix)]
    for name, span in lessons.met_f64.items():
        message = f"a later assignment makes `{name}` an f32, too narrow for this f64"
        cx.errors.append(
            Diagnostic(
                Code.ANNOTATION, message, span, f"write `{name}: f64 = ...`, or `{name}: f32`"
            )
        )
    chosen = ", ".join(f"{name} = {type_}" for name, type_ in instance.types.items())
    note = [(f"in `{declaration.name}` with {chosen}", declaration.span)] if chosen else []
    instance.errors = [replace(found, notes=(*found.notes, *note)) for found in cx.errors]
    instance.built = True


def _end_lanes_at_failed_asserts(functions: Sequence[Function]) -> None:
    """Makes a failed `assert` return, so that it can stop a runaway loop.

    In a function that may reach a barrier, the lane carries on instead.
    """
    for function in callees_first(*functions):
        if effects.of_function(function) & Effect.SYNCHRONISES:
            continue
        for inst in walk(function.body):
            failure = inst.regions[0] if inst.op == "if" else []
            if len(failure) == 1 and failure[0].op == "fault" and failure[0].attr.ends_lane:
                result = () if function.result == VOID else (constant(function.result, 0),)
                failure.append(Inst("return", result, VOID, span=inst.span))
