"""Which atomics on 64-bit elements a target can carry out, and by what means."""

from collections.abc import Iterable, Sequence
from math import gcd

from lanewise.base.errors import Code, error
from lanewise.ir.analysis import linear
from lanewise.ir.nodes import Buffer, Inst
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.target import Options, Target
from lanewise.ir.types import F64, I32, VOID, element_of

EXTREMES = frozenset({"atomic_min", "atomic_max"})
_DEEPEST_INDEX = 6


def are_native(buffer: Buffer, ops: Iterable[str], target: Target, options: Options) -> bool:
    """Whether the device's own 64-bit atomics serve an array on which a loop has these ops.

    `int64="emulate"` is about arithmetic. It gives way where 32-bit atomics are slow or no use.
    """
    is_hard = buffer.element is F64 or not EXTREMES.isdisjoint(ops)
    return target.int64_atomics and (is_hard or options.uses_int64_of(target))


def needs_doors(use: Inst, target: Target) -> bool:
    """Whether it is a min or a max that is emulated, through the buffer of `handover.py`."""
    return use.op in EXTREMES and use.args[-1].scalar.bits == 64 and not target.int64_atomics


def check(buffer: Buffer, uses: Sequence[Inst], target: Target, options: Options) -> None:
    """Refuses what cannot be exact. `uses` are all the accesses of one loop to `buffer`."""
    atomics = [use for use in uses if OPS[use.op].has(Trait.ATOMIC)]
    if not atomics or element_of(buffer.element).bits < 64:
        return
    if are_native(buffer, (), target, options):
        return
    for use in atomics:
        if buffer.element is F64:
            raise error(
                Code.FEATURE,
                f"`{use.op}` on f64 needs 64-bit atomics, which {target.name} lacks",
                use.span,
                "use f32, or whole multiples of a small unit in an i64 array, or a device that has "
                "`int64_atomics` (`lanewise devices` lists them)",
            )
        is_emulable = OPS[use.op].has(Trait.BY_WORDS)
        if not is_emulable or use.type != VOID:
            what = "using the result of " if is_emulable else ""
            is_emulated = options.int64 == "emulate"
            missing = "and they are emulated" if is_emulated else f"which {target.name} lacks"
            raise error(
                Code.FEATURE,
                f"{what}a 64-bit `{use.op}` needs native 64-bit atomics, {missing}",
                use.span,
                "emulation has add, sub, min, max, and, or and xor with the result unused; keep to "
                'those or to 32-bit elements, or compile with int64="native" for a device with '
                "64-bit atomics",
            )
    if not target.int64_atomics:
        _check_kept_apart(buffer, atomics, target)


def _check_kept_apart(buffer: Buffer, atomics: list[Inst], target: Target) -> None:
    """An emulated min or max may be put off, which only updates of its own kind cannot notice."""
    for use in (use for use in atomics if use.op in EXTREMES):
        for other in (other for other in atomics if other.op != use.op):
            axes = zip(use.args[: buffer.rank], other.args, strict=False)
            if not any(_never_equal(*indices) for indices in axes):
                raise error(
                    Code.FEATURE,
                    f"`{use.op}` and `{other.op}` may meet at one element of `{buffer.name}`, "
                    f"which needs native 64-bit atomics, and {target.name} lacks them",
                    use.span,
                    "give each an array, a loop or a constant index of its own, as in `a[k, 0]` "
                    "and `a[k, 1]`",
                    ("the other kind of update", other.span),
                )


def _never_equal(one: Inst, other: Inst) -> bool:
    """In whichever lanes they are computed, as with 0 and 1, or with `2 * i` and `2 * j + 1`."""
    first, second = _as_sum(one), _as_sum(other)
    step, gap = gcd(*first.terms.values(), *second.terms.values()), first.constant - second.constant
    return bool(gap % step if step else gap)


def _as_sum(index: Inst, depth: int = _DEEPEST_INDEX) -> linear.Linear:
    if index.is_constant:
        return linear.Linear({}, index.attr)
    if depth and index.args and all(value.type is I32 for value in (index, *index.args)):
        operands = [_as_sum(arg, depth - 1) for arg in index.args]
        return linear.combine(index.op, operands) or linear.unknown(index)
    return linear.unknown(index)
