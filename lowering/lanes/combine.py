"""Combines the atomics of a `grid` loop on their way to memory, where their results are unused.

Lanes that update one element must queue for it. But if a loop does nothing else with an array,
nobody can see when its updates arrive, so they pass through two buffers:

- Each atomic in the code has a *run* in its lane, which gathers updates to one element.
- Each array has *bins* in its group's shared memory. The first element that asks for a bin gets it.
  An element that finds its bin taken is updated in the array at once.

A group takes many indices, and empties both when it ends.
"""

import math
from dataclasses import dataclass, replace

from lanewise.ir import wide_atomics
from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.callgraph import accesses
from lanewise.ir.nodes import Access, Buffer, Function, Inst, Loop, Space, constant, parameter
from lanewise.ir.ops import OPS
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.target import WEBGPU
from lanewise.ir.types import BOOL, F32, F64, I32, U32, VOID, Scalar, Tuple, element_of
from lanewise.lowering.settings import Settings

_MOST_BINS = 2048
# Each site gets its own copy of the code. Many that scatter are a stencil, and seldom collide.
_MOST_SITES, _MOST_SCATTERING = 16, 4


@dataclass(frozen=True, slots=True)
class _Bins:
    """One array's bins. A key is the flat index of an element plus one, so 0 is a free bin."""

    op: str
    keys: Access
    values: Access
    array: Access
    deposit: Function


def combines_by(use: Inst) -> str:
    """The op by which the updates of this access can be merged, or "" if they cannot."""
    op = OPS[use.op].combines if use.type == VOID else ""
    return "add" if op == "sub" else op


def identity_of(op: str, type_: Scalar) -> Inst:
    if type_.kind == "f":
        return constant(type_, {"add": -0.0, "min": math.inf, "max": -math.inf}[op])
    return constant(type_, {"and": -1, "min": type_.max, "max": type_.min}.get(op, 0))


def _is_fixed(site: Inst) -> bool:
    return all(index.is_leaf for index in site.args[:-1])


def combinable(loop: Loop) -> dict[Buffer, list[Inst]]:
    """The arrays whose updates are worth combining, with the atomics on each."""
    found: dict[Buffer, list[Inst]] = {}
    for buffer, uses in accesses(loop.body).items():
        ops, sites = set(map(combines_by, uses)), [*uses, *(s for x in found.values() for s in x)]
        # With an element of its own for each index, nothing collides.
        is_own = all(set(loop.body.params) <= set(use.args[:-1]) for use in uses)
        scattering = sum(not _is_fixed(site) for site in sites)
        has_room = len(sites) <= _MOST_SITES and scattering <= _MOST_SCATTERING
        is_uniform = buffer.space is Space.STORAGE and len(ops) == 1 and "" not in ops
        if is_uniform and has_room and not is_own and not loop.cooperative:
            found[buffer] = uses
    return found


class Combiner(Rewriter):
    """Sends a loop's atomics to runs and bins, and builds the code that opens and empties those."""

    def __init__(self, arrays: dict[Buffer, list[Inst]], lanes: int, settings: Settings) -> None:
        super().__init__()
        self._lanes, self._checks_bounds = lanes, settings.options.checks_bounds
        target = settings.target
        with_doors = [b for b, uses in arrays.items() if wide_atomics.needs_doors(uses[0], target)]
        a_bin = sum(4 + element_of(buffer.element).bits // 8 for buffer in arrays)
        a_bin += 4 * len(with_doors)
        most = min(_MOST_BINS, 1 << (WEBGPU.max_shared_bytes // a_bin).bit_length() - 1)
        self._bins = {buffer: _new_bins(buffer, uses, most) for buffer, uses in arrays.items()}
        self.retries = bool(with_doors) or any(
            b.element is F64 or (b.element is F32 and not target.f32_atomics) for b in arrays
        )
        """Whether the updates that reach an array take a loop each, and so must be few."""
        self._sites = {site for uses in arrays.values() for site in uses}
        # A run that may end early needs a second copy of those loops, which drivers compile slowly.
        self._runs = {
            site: (
                _private(f"{buffer.name}_run_key", U32),
                _private(f"{buffer.name}_run", site.args[-1].scalar),
            )
            for buffer, uses in arrays.items()
            for site in uses
            if _is_fixed(site) or not self.retries
        }

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst not in self._sites:
            return super().rewrite(inst, args)
        b, buffer, (*indices, value) = self.b, inst.attr.buffer, args
        inside = constant(BOOL, True)
        if inst.attr.checked and self._checks_bounds:
            inside = b.emit("in_bounds", indices, BOOL, inst.attr)
        with b.when(inside):
            flat = b.cast(indices[0], U32)
            for size, index in zip(buffer.shape[1:], indices[1:], strict=True):
                flat = b.op("add", b.op("mul", flat, b.cast(size, U32)), b.cast(index, U32))
            key = named(b.op("add", flat, 1), "key")
            value = b.op("neg", value) if inst.op == "atomic_sub" else value
            if inst in self._runs:
                self._extend_run(inst, key, value)
            else:
                b.call(self._bins[buffer].deposit, key, value)
        return None

    def _extend_run(self, site: Inst, key: Inst, value: Inst) -> None:
        b, bins, (run_key, run) = self.b, self._bins[site.attr.buffer], self._runs[site]
        first = constant(I32, 0)
        held, old_key = b.load(run, first), named(b.load(run_key, first), "old_key")
        goes_on = named(b.op("eq", old_key, key), "goes_on")
        if not _is_fixed(site):
            with b.when(b.op("and", b.op("not", goes_on), b.op("ne", old_key, 0))):
                b.call(bins.deposit, old_key, held)
        b.store(run, [first], b.select(goes_on, b.op(bins.op, held, value), value))
        b.store(run_key, [first], key)

    def open(self, b: Builder, lane: Inst) -> None:
        """Fills the bins that do not start as zeros."""
        is_filled = False
        for bins in self._bins.values():
            identity = identity_of(bins.op, element_of(bins.values.buffer.element))
            if repr(identity.attr) != "0":
                with b.for_range(*self._share(bins, lane), "bin") as at:
                    b.store(bins.values, [at], identity)
                is_filled = True
        if is_filled:
            b.emit("barrier", attr=False)

    def close(self, b: Builder, lane: Inst) -> None:
        """Empties the runs into the bins, and then the bins into the arrays."""
        first = constant(I32, 0)
        for site, (run_key, run) in self._runs.items():
            key = named(b.load(run_key, first), "key")
            with b.when(b.op("ne", key, 0)):
                b.call(self._bins[site.attr.buffer].deposit, key, b.load(run, first))
        b.emit("barrier", attr=False)
        for bins in self._bins.values():
            with b.for_range(*self._share(bins, lane), "bin") as at:
                key = named(b.load(bins.keys, at), "key")
                with b.when(b.op("ne", key, 0)):
                    update = [b.op("sub", key, 1), b.load(bins.values, at)]
                    b.emit(f"atomic_{bins.op}", update, VOID, bins.array)

    def _share(self, bins: _Bins, lane: Inst) -> tuple[Inst, Inst, Inst]:
        """The range of the bins that one lane looks after."""
        return lane, constant(U32, bins.keys.buffer.fixed_size), constant(U32, self._lanes)


def _private(name: str, type_: Scalar) -> Access:
    return Access(Buffer(name, type_, (constant(I32, 1),), Space.PRIVATE))


def _new_bins(buffer: Buffer, uses: list[Inst], most: int) -> _Bins:
    element, op, span = element_of(buffer.element), combines_by(uses[0]), uses[0].span
    is_known = all(size.is_constant for size in buffer.shape)
    count = min(most, 1 << max(buffer.fixed_size - 1, 0).bit_length()) if is_known else most
    keys, values = (
        Access(Buffer(f"{buffer.name}_{name}", t, (constant(I32, count),), Space.SHARED, span=span))
        for name, t in (("bin_keys", U32), ("bins", element))
    )
    array = Access(replace(buffer, shape=()))

    key, value = parameter(U32, "key"), parameter(element, "value")
    deposit, b = new_function(f"{buffer.name}_deposit", [key, value])
    index = named(b.op("sub", key, 1), "index")
    at = named(b.op("and", index, count - 1), "bin")
    if is_known and buffer.fixed_size <= count:
        deposit.comment = "Updates the element's own bin in this group."
        b.emit("atomic_store", [at, key], VOID, keys)
        b.emit(f"atomic_{op}", [at, value], VOID, values)
        return _Bins(op, keys, values, array, deposit)
    deposit.comment = "Updates the element's bin in this group, or the array if that bin is taken."
    owner = b.variable("owner", b.emit("atomic_load", [at], U32, keys))
    with b.when(b.op("eq", b.get(owner), 0)):
        # A bin never changes hands, so a load tells who won it, even with no `spirv_has_cas`.
        b.emit("weak_cas", [at, constant(U32, 0), key], Tuple((U32, BOOL)), keys)
        b.set(owner, b.emit("atomic_load", [at], U32, keys))
    with b.region() as in_bin:
        b.emit(f"atomic_{op}", [at, value], VOID, values)
    with b.region() as in_array:
        b.emit(f"atomic_{op}", [index, value], VOID, array)
    b.branch(b.op("eq", b.get(owner), key), in_bin, in_array)
    return _Bins(op, keys, values, array, deposit)
