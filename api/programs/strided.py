"""Rewrites any kernel to take views in place of some of its arrays.

A view's memory is bound whole, as an array of one axis, and each access works out its place there
from an offset and strides. Those are arguments, so one shader serves every view. The indices are
still checked against the shape that the kernel declared, which `in_bounds` does without touching
that array, so the passes prove the same checks and a fault reads the same.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from lanewise.ir.nodes import Access, Argument, Buffer, Inst, Kernel, Space, constant
from lanewise.ir.records import fields_of
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, I32, U32, VOID
from lanewise.programs.driver import Program


class Split(NamedTuple):
    """How an axis that merges several is taken apart. Axes with equal sizes share the work."""

    number: int
    parts: int


@dataclass(frozen=True, slots=True)
class ViewForm:
    """All that a shader depends on, of a view that is passed for one array."""

    slot: str
    memory: str
    """The slot that binds its memory: its own, or that of another view of the same."""
    axes: tuple[Split | None, ...]


def offset_key(slot: str) -> str:
    return f"<offset {slot}>"


def stride_key(slot: str, position: int) -> str:
    return f"<step {slot} {position}>"


def extent_key(slot: str) -> str:
    return f"<extent {slot}>"


def part_key(split: Split, position: int) -> str:
    return f"<part {split.number} {position}>"


class StridedProgram(Program):
    """The program `whole`, for views of the given forms."""

    def __init__(self, whole: Program, forms: tuple[ViewForm, ...]) -> None:
        super().__init__(_Strides(whole.kernel, forms).build(), whole.options, whole.name)
        self.forms = forms
        self.whole_kernel = whole.kernel


_known: WeakKeyDictionary[Program, dict[tuple[ViewForm, ...], StridedProgram]] = WeakKeyDictionary()


def for_views(program: Program, forms: tuple[ViewForm, ...]) -> StridedProgram:
    variants = _known.get(program) or _known.setdefault(program, {})
    return variants.get(forms) or variants.setdefault(forms, StridedProgram(program, forms))


class _Strides(Rewriter):
    """Sends each access to a view to its place in the memory."""

    def __init__(self, kernel: Kernel, forms: tuple[ViewForm, ...]) -> None:
        super().__init__()
        self._kernel = kernel
        self._forms = {form.slot: form for form in forms}
        self._arguments: dict[str, Argument] = {}
        self._declared = {buffer.slot: buffer for buffer in kernel.buffers}
        self._memories = {f.slot: self._memory(f.slot) for f in forms if f.memory == f.slot}

    def _memory(self, slot: str) -> Buffer:
        old = self._declared[slot]
        extent = self._argument(extent_key(slot), f"{old.name}_extent")
        sharers = (self._declared[f.slot] for f in self._forms.values() if f.memory == slot)
        return replace(
            old,
            shape=(extent, old.shape[-1]) if old.record else (extent,),
            writable=any(buffer.writable for buffer in sharers),
            starts_as_zeros=False,
            is_read_once=False,
            holds_views=True,
        )

    def build(self) -> Kernel:
        old, kernel = self._kernel, self.kernel(self._kernel)
        kept = (b for b in old.buffers if b.slot in self._memories or b.slot not in self._forms)
        return replace(
            kernel,
            arguments=(*old.arguments, *self._arguments.values()),
            buffers=tuple(self._memories.get(buffer.slot, buffer) for buffer in kept),
            heading=None,
        )

    def _argument(self, key: str, name: str, is_size: bool = True) -> Inst:
        return self._arguments.setdefault(key, Argument(key, name, I32, is_size)).leaf()

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b, access = self.b, inst.attr
        is_stored = isinstance(access, Access) and access.buffer.space is Space.STORAGE
        if not is_stored or access.buffer.slot not in self._forms:
            return super().rewrite(inst, args)
        form, field, rank = self._forms[access.buffer.slot], access.buffer.field, access.buffer.rank
        inside = b.emit("in_bounds", args[:rank], BOOL, access)
        memory = Access(fields_of(self._memories[form.memory])[field.position if field else 0])
        # The indices within a struct stay as they are.
        outer = len(form.axes)
        place = [self._place(form, args[:outer]), *(b.cast(x, I32) for x in args[outer:rank])]
        if inst.op == "load":  # with no branch, so that it stays as uniform as it was
            found = b.load(memory, *(b.select(inside, index, constant(I32, 0)) for index in place))
            return b.select(inside, found, constant(inst.type, 0))
        result = None if inst.type == VOID else b.variable("old", constant(inst.type, 0))
        with b.when(inside):
            found = b.emit(inst.op, [*place, *args[rank:]], inst.type, memory)
            if result:
                b.set(result, found)
        return b.get(result) if result else None

    def _place(self, form: ViewForm, indices: list[Inst]) -> Inst:
        b, name = self.b, self._declared[form.slot].name
        place = constant(I32, 0)
        pairs = zip(indices, form.axes, strict=True)
        parts = [part for index, split in pairs for part in self._parts(b.cast(index, I32), split)]
        for position, part in enumerate(parts):
            key = stride_key(form.slot, position)
            stride = self._argument(key, f"{name}_stride_{position}", is_size=False)
            place = b.op("add", place, b.op("mul", part, stride))
        # The offset comes last, so that views with the same strides can share the rest.
        return b.op("add", place, self._argument(offset_key(form.slot), f"{name}_offset"))

    def _parts(self, index: Inst, split: Split | None) -> list[Inst]:
        if split is None or not split.parts:
            return [] if split else [index]
        b = self.b
        parts = [b.cast(index, U32)]
        for position in range(split.parts - 1, 0, -1):
            size = b.cast(self._argument(part_key(split, position), f"size_{position}"), U32)
            outer = b.op("floordiv", parts[0], size)
            parts[:1] = outer, b.op("sub", parts[0], b.op("mul", outer, size))
        return [b.cast(part, I32) for part in parts]
