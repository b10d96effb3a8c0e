"""The built-in names, and the built-ins that are more than one op."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lanewise.base.errors import Code, counted, error
from lanewise.base.source import NOWHERE
from lanewise.frontend.check import arrays, complex_builtins, modular, scaling
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.lanes import existing_lane
from lanewise.frontend.values import bit_fields
from lanewise.frontend.values.arithmetic import apply, boolean, truth
from lanewise.frontend.values.complex_numbers import part, with_part
from lanewise.frontend.values.conversions import (
    as_type,
    cast,
    computed_in,
    convert,
    items_of,
    scalar_type,
    settle,
)
from lanewise.frontend.values.kinds import (
    NOTHING,
    Abandoned,
    ArrayRef,
    Builtin,
    Literal,
    Pack,
    Text,
    Typed,
    TypeRef,
    Value,
    describe,
    is_float,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, Inst, Site, Space, constant
from lanewise.ir.ops import BUILT_INS, MACHINE_OPS, OPS, PAIRS, Op, Trait
from lanewise.ir.signatures import Form
from lanewise.ir.types import (
    BF16,
    BOOL,
    F32,
    F64,
    I32,
    I128,
    I256,
    INT,
    NAMED_SCALARS,
    U32,
    VOID,
    Scalar,
    Vector,
    stored,
)

ALLOCATORS = ("local", "shared", "scratch")
AS_INDEX = "as an index"
"""No program can spell it. It makes a rounded float an `int`, and leaves an integer as it is."""
VECTORS = {"vec2": 2, "vec3": 3, "vec4": 4}
# Names that are valid in only one position. Each maps to the fix that is shown for any other use.
_SYNTAX = {
    **{name: f"write `for i in {name}(n):`" for name in ("range", "grid", "groups")},
    **{name: f"write `name = {name}(u32, 256)`" for name in ALLOCATORS},
    **{name: f"write `{name}[f32](...)`" for name in VECTORS},
    **dict.fromkeys(
        ("Out", "InOut", "ReadOnce", "Const", "Callable", "tuple"), "use it in an annotation"
    ),
    "ndrange": "write `for i, j in ndrange(3, 3):`",
    "unroll": "write `for i in unroll(range(8)):`",
    "kernel": "write `@kernel` above a `def`",
    "TypeVar": 'write `T = TypeVar("T")` at the top level',
}


@dataclass(frozen=True, slots=True)
class Special:
    """A built-in that is more than one op: its entry in the manual, and what builds it."""

    group: str
    parameters: str
    doc: str
    build: Callable[..., Value]


def _type_argument(b: Builder, value: Value) -> Scalar:
    if not isinstance(value, TypeRef) or not isinstance(value.type, Scalar):
        message = f"the second argument must be a scalar type, not {describe(value)}"
        raise error(Code.CALL, message, b.span, "pass a type such as `u32`")
    return value.type


def _refuse_complex(b: Builder, name: str, *types: Scalar) -> None:
    if any(type_.kind == "c" for type_ in types):
        message = f"`{name}` does not work on complex numbers"
        raise error(Code.OPERANDS, message, b.span, "apply it to `z.real` and to `z.imag`")


def _bitcast(cx: Context, value: Value, to: Value) -> Value:
    b = cx.b
    target, source = _type_argument(b, to), scalar_type(b, value, "the argument of `bitcast`")
    if isinstance(value, Literal) and source is INT:
        source = target.signed if value.value < 0 else target.unsigned
    _refuse_complex(b, "bitcast", source, target)
    if source.bits != target.bits or BOOL in (source, target):
        message = f"`bitcast` needs two numeric types of one size, not {source} and {target}"
        raise error(Code.CONVERSION, message, b.span, f"convert the value with `{target}(...)`")
    return Typed(b.bitcast(as_type(b, value, source), I32 if target is INT else target), target)


def _saturate(cx: Context, value: Value, to: Value) -> Value:
    b = cx.b
    target, source = _type_argument(b, to), scalar_type(b, value, "the argument of `saturate`")
    _refuse_complex(b, "saturate", source, target)
    if isinstance(value, Typed) and value.sign:
        sides = (_saturate(cx, cast(b, value, type_), to) for type_ in (source.signed, source))
        return Typed(b.select(value.sign.is_negative, *(settle(b, x) for x in sides)), target)
    low: float = target.min
    high: float = target.max
    if target.kind == "f":
        high = (2 - 2**-7) * 2**127 if target is BF16 else float(np.finfo(target.dtype).max)
        low = -high
    if isinstance(value, Literal):
        return cast(b, Literal(min(max(value.value, low), high), value.span), target)
    if source.kind == "f" and target.is_integer:
        return cast(b, value, target)
    if source.kind == "f":
        inst = b.op(
            "min",
            b.op("max", as_type(b, value, F64 if F64 in (source, target) else F32), low),
            high,
        )
    else:
        source = computed_in(target) if source is INT and target.bits >= 64 else source
        inst = as_type(b, value, source)
        inst = b.op("max", inst, int(low)) if source.min < low else inst
        inst = b.op("min", inst, int(high)) if source.max > high else inst
    return Typed(b.cast(inst, stored(target)), target)


def _len(cx: Context, value: Value) -> Value:
    if isinstance(value, ArrayRef):
        return Typed(value.shape[0], INT)
    items = items_of(cx.b, value)
    if items is None:
        message = f"{describe(value)} has no length"
        raise error(Code.CALL, message, cx.b.span, "pass an array, a tuple or a vector")
    return Literal(len(items), cx.b.span)


def _barrier(cx: Context) -> Value:
    cx.b.emit("barrier", attr=True)
    return NOTHING


def _local_id(cx: Context) -> Value:
    lane = cx.b.emit("lane", (), I32)
    if not cx.workgroup:
        # The result's type depends on the caller's workgroup, so checking stops here. The `lane` op
        # stays, so that a call from outside a `groups` loop is still reported.
        raise Abandoned
    position: list[Value] = []
    for size in reversed(cx.workgroup[1:]):
        position.insert(0, Typed(cx.b.op("mod", lane, size), INT))
        lane = cx.b.op("floordiv", lane, size)
    return Pack((Typed(lane, INT), *position)) if position else Typed(lane, INT)


def _element(b: Builder, name: str, place: Value) -> tuple[ArrayRef, Scalar]:
    if not isinstance(place, ArrayRef) or not isinstance(place.element, Scalar):
        message = f"`{name}` needs a scalar element of an array, not {describe(place)}"
        raise error(Code.CALL, message, b.span, f"write it like `{name}(a[i]...)`")
    return place, place.element


def _uniform(cx: Context, place: Value) -> Value:
    b = cx.b
    array, element = _element(b, "uniform", place)
    if array.buffer.space is not Space.SHARED:
        message = "`uniform` reads an element of a `shared` array"
        raise error(Code.CALL, message, b.span, "let one lane copy the value into a shared array")
    return Typed(
        b.emit("uniform", array.indices, stored(element), arrays.access(b, array)), element
    )


def _print(cx: Context, *values: Value) -> Value:
    pieces, args = [""], list[Inst]()

    def add(value: Value) -> None:
        if isinstance(value, Text | Literal):
            pieces[-1] += value.text if isinstance(value, Text) else str(value.value)
        elif (items := items_of(cx.b, value)) is not None:
            pieces[-1] += "("
            add_all(items, ", ")
            pieces[-1] += ")"
        else:
            scalar_type(cx.b, value, "what `print` shows")
            args.append(settle(cx.b, value))
            pieces.append("")

    def add_all(items: list[Value], separator: str) -> None:
        for position, item in enumerate(items):
            pieces[-1] += separator if position else ""
            add(item)

    add_all(list(values), " ")
    site = Site(cx.b.span, types=tuple(arg.scalar for arg in args), pieces=tuple(pieces))
    cx.b.emit("print", args, attr=site)
    return NOTHING


def _pair(name: str, group: str, doc: str) -> Special:
    def build(cx: Context, *args: Value) -> Value:
        # The second op may depend on the width, so it decides the type of both.
        first, second = (apply(cx.b, op, args) for op in PAIRS[name])
        if isinstance(second, Typed) and second.type is INT and name != "divmod":
            first = cast(cx.b, first, INT)
        return Pack((first, second))

    return Special(group, "a, b", doc, build)


# fmt: off
SPECIALS = {
    "clamp": Special(
        "General", "x, low, high", "`min(max(x, low), high)`.",
        lambda cx, x, low, high: apply(cx.b, "min", [apply(cx.b, "max", [x, low]), high]),
    ),
    "divmod": _pair("divmod", "General", "`(a // b, a % b)`."),
    "len": Special("General", "a", "The size of an array's first axis, a tuple or a vector.", _len),
    "bitcast": Special("General", "x, T", "The bits of `x` as a `T` of the same size.", _bitcast),
    "saturate": Special("General", "x, T", "`x` as a `T`, clamped to its finite range.", _saturate),
    "print": Special("General", "*values", "Prints strings and values on the host.", _print),
    "mul_wide": _pair("mul_wide", "Integer", "The full product, as `(low, high)`."),
    "add_carry": _pair("add_carry", "Integer", "`(a + b, carry)`. A third argument is a carry in."),
    "sub_borrow": _pair("sub_borrow", "Integer", "`(a - b, borrow)`. A third is a borrow in."),
    "frexp": Special(
        "Float", "x", "`(m, e)` with `x == ldexp(m, e)` and `0.5 <= abs(m) < 1`; or else `(x, 0)`.",
        lambda cx, x: scaling.frexp(cx.b, x),
    ),
    "complex": Special(
        "Complex", "*parts", "`complex(a, b)` is `a + bj`; `b` may be left out.",
        complex_builtins.build,
    ),
    "conj": Special("Complex", "z", "`z` with `-z.imag`.", complex_builtins.conjugate),
    "barrier": Special("Group", "", "Waits for the group, and orders its memory.", _barrier),
    "local_id": Special("Group", "", "This lane's position in its group.", _local_id),
    "uniform": Special("Group", "element", "A barrier that reads one shared element.", _uniform),
}
# fmt: on

NAMES: dict[str, Value] = {
    **{name: Builtin(name) for name in (*BUILT_INS, *SPECIALS, *_SYNTAX)},
    **{name: TypeRef(type_) for name, type_ in {**NAMED_SCALARS, "int": INT}.items()},
    **{name: Literal(getattr(math, name), NOWHERE) for name in ("inf", "nan", "pi")},
}
PRELUDE_NAMES: dict[str, Value] = {
    name: Builtin(name) for name in (*MACHINE_OPS, "carry", "borrow", "unsigned", "width")
}
PRELUDE_NAMES |= {name: Builtin(name) for name in ("field", "with_field")}
PRELUDE_NAMES |= {type_.name: TypeRef(type_) for type_ in (I128, I256)}


def takes_element(name: str) -> bool:
    """Whether the first argument names a place in memory, rather than the value there."""
    return name in OPS and OPS[name].signature.attribute is Access


def call(cx: Context, name: str, args: list[Value]) -> Value:
    b = cx.b
    if name in _SYNTAX:
        raise error(Code.MISPLACED, f"`{name}` cannot be called here", b.span, _SYNTAX[name])
    if cx.instance is None and name.startswith(("local_id", "barrier", "print", "group_")):
        message = f"`{name}` cannot be called at the top level"
        raise error(Code.MISPLACED, message, b.span, "call it inside a kernel")
    if name in ("pow", "powmod") and len(args) == 3:
        return modular.powmod(b, *args)
    if name in ("addmod", "submod", "mulmod") and len(args) == 3:
        return modular.modular(b, name, *args)
    if name == "montmul" and len(args) == 3:
        return modular.montmul(b, *args)
    if name in ("add_carry", "sub_borrow") and len(args) == 3:
        return modular.with_carry(b, name, *args)
    if name in complex_builtins.FROM_PYTHON:
        return complex_builtins.call_from_python(cx, name, args)
    if name in SPECIALS:
        parameters = SPECIALS[name].parameters
        if not parameters.startswith("*"):
            _count(b, name, args, len(parameters.split()))
        return SPECIALS[name].build(cx, *args)
    if name in ("min", "max"):
        args = (items_of(b, args[0]) or args) if len(args) == 1 else args
        _count(b, name, args[:2], 2)
        return reduce(lambda x, y: apply(b, name, [x, y]), args)
    if name == AS_INDEX:
        if isinstance(args[0], Literal) and abs(args[0].value) < math.inf:
            return Literal(int(args[0].value), b.span)
        return cast(b, args[0], INT) if is_float(args[0]) else args[0]
    if name == "round" and len(args) == 2:
        return scaling.round_to_digits(b, *args)
    if name == "ldexp":
        _count(b, name, args, 2)
        return scaling.ldexp(b, *args)
    if name in PRELUDE_NAMES and name not in ("carry", "borrow"):
        return _machine(b, name, args)
    op = OPS[name]
    _count(b, name, args, op.arity + takes_element(name))
    if takes_element(name):
        return _atomic(b, op, args)
    if op.has(Trait.SUBGROUP):
        return _subgroup(b, op, args, cx.unit.is_prelude)
    if name == "group_broadcast":
        args = [args[0], existing_lane(cx, name, args[1])]
    return apply(b, name, args)


def _count(b: Builder, name: str, args: list[Value], wanted: int) -> None:
    if len(args) != wanted:
        message = f"`{name}` takes {counted(wanted, 'argument')}, not {len(args)}"
        example = ", ".join(["a[i]", "x", "y"][:wanted] if takes_element(name) else "abc"[:wanted])
        raise error(Code.CALL, message, b.span, f"call it as `{name}({example})`")


def _atomic(b: Builder, op: Op, args: list[Value]) -> Value:
    array, element = _element(b, op.name, args[0])
    if array.part is not None and "c" in op.kinds:
        # The other part is given the zero that changes nothing, not even a sign.
        whole, zero = arrays.whole_element(array), -0.0 if op.combines == "add" else 0.0
        new = convert(b, args[1], element, f"a part of an element of `{array.buffer.name}`")
        operand = with_part(b, constant(whole.element, (zero, zero)), array.part, new)
        return part(b, _atomic(b, op, [whole, Typed(operand, whole.element)]), array.part)
    if element.bits < 32 or element.kind not in op.kinds or element.is_wide:
        allowed = "u32, i32, u64 or i64" + (", or f32 or f64" if "f" in op.kinds else "")
        message = f"`{op.name}` does not work on an array of {element}"
        raise error(Code.OPERANDS, message, b.span, f"use an array of {allowed}")
    if array.buffer.space is Space.PRIVATE:
        message = "no other lane can see a `local` array, so it has no atomics"
        raise error(Code.MISPLACED, message, b.span, "use a plain assignment")
    if not array.writable and op.name == "atomic_load":
        return arrays.load(b, array)
    target = arrays.access(b, array, writing=True)
    operands = [
        convert(b, arg, element, f"an element of `{array.buffer.name}`") for arg in args[1:]
    ]
    if op.name == "atomic_store":
        b.emit(op.name, [*array.indices, *operands], VOID, target)
        return NOTHING
    return Typed(b.emit(op.name, [*array.indices, *operands], stored(element), target), element)


def _subgroup(b: Builder, op: Op, args: list[Value], in_prelude: bool) -> Value:
    if not args:
        return Typed(b.emit(op.name, (), I32), INT)
    if op.name == "subgroup_ballot":
        return Typed(b.emit(op.name, [truth(b, args[0])], Vector(U32, 4)), Vector(U32, 4))
    if op.kinds == "b":
        return boolean(b.op(op.name, truth(b, args[0])))
    type_ = scalar_type(b, args[0], f"the argument of `{op.name}`")
    if "c" not in op.kinds:
        _refuse_complex(b, op.name, type_)
    type_ = type_ if type_.kind in op.kinds else INT
    if type_.real is F64 and op.name in ("subgroup_sum", "subgroup_scan"):
        fix = "add the values up through `shared` memory, in an order of your choice"
        raise error(Code.OPERANDS, f"`{op.name}` does not work on f64", b.span, fix)
    lanes = [b.cast(arrays.integer(b, lane, "a lane"), U32) for lane in args[1:]]
    if lanes and not in_prelude:
        # A lane that does not exist would give each device its own answer.
        size = b.cast(b.emit("subgroup_size", (), I32), U32)
        lanes = [b.op("and", lanes[0], b.op("sub", size, 1))]
    return Typed(b.op(op.name, as_type(b, args[0], type_), *lanes), type_)


def _machine(b: Builder, name: str, args: list[Value]) -> Value:
    """Calls one of the prelude's own built-ins, which convert no argument except a literal."""
    first = scalar_type(b, args[0], name)
    if name == "width":
        return Literal(first.bits, b.span)
    if name == "unsigned":
        return cast(b, args[0], first.unsigned)
    if name in ("field", "with_field"):
        whole = settle(b, args[0])
        start, size = (arrays.known_integer(b, arg, name) for arg in args[1:3])
        if name == "field":
            return Typed(bit_fields.field(b, whole, start, size), U32)
        return Typed(bit_fields.with_field(b, whole, start, size, settle(b, args[3])), first)
    form = OPS[name].form
    if form is Form.CONVERT:
        inst = b.emit(name, [settle(b, args[0])], _type_argument(b, args[1]))
    elif form is Form.SHIFT:
        inst = b.op(name, settle(b, args[0]), convert(b, args[1], U32, name))
    else:
        typed = (arg.type for arg in args if isinstance(arg, Typed))
        common = U32 if name == "join" else next(typed, first)
        inst = b.op(name, *(convert(b, arg, common, name) for arg in args))
    return Typed(inst, inst.type)
