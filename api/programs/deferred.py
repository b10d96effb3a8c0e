"""Lets a scalar argument, and the extents that depend on it, come from a device array.

A kernel of one lane runs first. It works out what the host would have: the arguments, and each
loop's group counts, folded to WebGPU's limit on an axis. The device then copies the arguments into
the launch's params, and dispatches indirectly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from lanewise.ir import dims
from lanewise.ir.builder import Builder, new_function
from lanewise.ir.dims import Dim
from lanewise.ir.host import Host
from lanewise.ir.nodes import (
    MAX_GROUPS_AN_AXIS,
    Access,
    Inst,
    Kernel,
    Loop,
    Site,
    Space,
    constant,
    parameter,
)
from lanewise.ir.records import new_buffer
from lanewise.ir.target import Options, Target
from lanewise.ir.types import BOOL, I32, I64, MAX_SIZE, U32, Scalar
from lanewise.programs.driver import Program

RESULT = "<deferred>"
_INEXACT_IN_64_BITS = ("shl", "pow")


@dataclass(frozen=True, slots=True)
class Prologue:
    """The kernel that runs first, and where in its result each value ends up."""

    program: Program
    offsets: Mapping[str, int]
    counts_offset: int
    words: int


def can_defer(program: Program, key: str) -> bool:
    if program.is_scheduled:
        return False
    formulas = (a.formula for a in program.formulas.values() if a.formula is not None)
    if any(a.key == key and a.type.parts for a in program.kernel.arguments):
        return False
    return key not in program.shape_keys and all(
        _is_exact(formula) for formula in formulas if key in dims.names(formula)
    )


def _is_exact(formula: Dim) -> bool:
    if not isinstance(formula, tuple):
        return True
    op, left, right = formula
    return op not in _INEXACT_IN_64_BITS and _is_exact(left) and _is_exact(right)


@lru_cache(maxsize=64)
def prologue(program: Program, target: Target, arrays: tuple[tuple[str, Scalar], ...]) -> Prologue:
    """Builds the kernel that runs before `program` to work out its deferred values.

    `arrays` has the key of each deferred scalar, and the type of the array that holds it.
    """
    return _Builder(program, dict(arrays)).build(target.deferring())


class _Builder:
    """Builds a program's prologue."""

    def __init__(self, program: Program, arrays: Mapping[str, Scalar]) -> None:
        self._program = program
        self._arguments = {argument.key: argument for argument in program.kernel.arguments}
        self._host = Host(Builder([]))
        index = parameter(I32, "_")
        self._body, self._b = new_function(
            f"{program.name}_extents", [index], span=program.kernel.span
        )
        self._known = {
            key: self._b.cast(
                self._b.load(self._array(key, type_, 1), index), self._arguments[key].type
            )
            for key, type_ in arrays.items()
        }
        self._deferred = set(arrays)
        self._sound = constant(BOOL, True)

    def _array(self, slot: str, type_: Scalar, size: int) -> Access:
        shape, name = [constant(I32, size)], slot.strip("<>")
        buffer = new_buffer(name, type_, shape, Space.STORAGE, slot == RESULT, self._body.span)
        buffer.slot = slot
        self._host.buffers.append(buffer)
        return Access(buffer)

    def build(self, target: Target) -> Prologue:
        from lanewise.lowering.words import to_words

        b, kernel = self._b, self._program.kernel
        words: list[Inst] = []
        offsets = {}
        for key, argument in self._arguments.items():
            if self._deferred.intersection(dims.names(argument.formula or key)):
                offsets[key] = 4 * len(words)
                words += to_words(b, b.cast(self._argument(key), argument.type.widened))
        counts_offset, entries = 4 * len(words), self._program.shader(target).entries
        totals = [self._total(entry.extents) for entry in entries]
        with b.when(b.op("not", self._sound)):
            names = " or ".join(f"`{key}`" for key in sorted(self._deferred))
            message = f"{names} makes a loop's extent overflow; the limit is {MAX_SIZE:,} indices"
            b.emit("fault", attr=Site(kernel.loops[0].body.span, message))
        for entry, total in zip(entries, totals, strict=True):
            total = b.select(self._sound, b.cast(total, U32), constant(U32, 0))
            groups = b.op("cdiv", total, entry.indices_a_group)
            groups = b.op("min", groups, entry.most_groups) if entry.most_groups else groups
            rows = b.op("cdiv", groups, MAX_GROUPS_AN_AXIS)
            words += b.op("min", groups, MAX_GROUPS_AN_AXIS), rows, constant(U32, 1)
        result = self._array(RESULT, U32, len(words))
        for position, word in enumerate(words):
            b.store(result, [constant(I32, position)], word)
        host, loops = self._host, (Loop(self._body, (constant(I32, 1),)),)
        built = Kernel(
            self._body.name, kernel.span, tuple(host.arguments), tuple(host.buffers), loops
        )
        options = Options(emit=self._program.options.emit)
        return Prologue(Program(built, options), offsets, counts_offset, len(words))

    def _argument(self, key: str) -> Inst:
        if key not in self._known:
            argument = self._arguments[key]
            if argument.formula is None:
                self._known[key] = self._host.argument(key, argument.name, argument.type)
            else:
                value = self._within(self._formula(argument.formula), -MAX_SIZE, MAX_SIZE)
                self._known[key] = self._b.cast(value, I32)
        return self._known[key]

    def _formula(self, formula: Dim) -> Inst:
        """Emits `formula` in 64 bits, so that a step that overflows an `int` can be detected."""

        def value_of(key: str) -> Inst:
            value = self._argument(key)
            return self._b.op("min", value, min(value.scalar.max, I64.max))

        return self._b.dimension(
            formula, I64, value_of, lambda step: self._within(step, I32.min, I32.max)
        )

    def _within(self, value: Inst, low: int, high: int) -> Inst:
        b = self._b
        inside = b.op("and", b.op("ge", value, low), b.op("le", value, high))
        self._sound = b.op("and", self._sound, inside)
        return value

    def _total(self, extents: tuple[Inst, ...]) -> Inst:
        b, total = self._b, constant(I64, 1)
        for extent in extents:
            size = extent if extent.is_constant else self._argument(extent.attr.key)
            total = b.op("min", b.op("mul", total, b.op("max", b.cast(size, I64), 0)), 2**31)
        return self._within(total, 0, MAX_SIZE)
