"""The built-in names, and the built-ins that are more than one op."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from lanewise.base.errors import Code, counted, error
from lanewise.base.source import NOWHERE
from lanewise.frontend.check import (
    arrays,
    atomics,
    complex_builtins,
    derivatives,
    geometry,
    modular,
    scaling,
)
from lanewise.frontend.check.atomics import takes_element
from lanewise.frontend.check.constructors import FORMS, infer
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.lanes import existing_lane
from lanewise.frontend.values import bit_fields
from lanewise.frontend.values.aggregates import each_scalar, scalars_of, shape_of
from lanewise.frontend.values.arithmetic import apply, boolean, truth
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
    type_of,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, Site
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
    Fixed,
    Scalar,
    Struct,
    Vector,
    stored,
)

ALLOCATORS = ("local", "shared", "scratch")
AS_INDEX = "as an index"
"""No program can spell it. It makes a rounded float an `int`, and leaves an integer as it is."""
# Names that are valid in only one position. Each maps to the fix that is shown for any other use.
_SYNTAX = {
    **{name: f"write `for i in {name}(n):`" for name in ("range", "grid", "groups")},
    **{name: f"write `name = {name}(u32, 256)`" for name in ALLOCATORS},
    "mat": "write `mat[f32, 2, 3](...)`",
    **dict.fromkeys(
        ("Out", "InOut", "ReadOnce", "Const", "Callable", "tuple"), "use it in an annotation"
    ),
    "ndrange": "write `for i, j in ndrange(3, 3):`",
    "unroll": "write `for i in unroll(range(8)):`",
    "kernel": "write `@kernel` above a `def`",
    "TypeVar": 'write `T = TypeVar("T")` at the top level',
    "overload": "write `name = overload(f, g)` at the top level of a `.lw` file",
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


def _print(cx: Context, *values: Value) -> Value:
    pieces, args = [""], list[Inst]()

    def add(value: Value) -> None:
        if isinstance(value, Text | Literal):
            pieces[-1] += value.text if isinstance(value, Text) else str(value.value)
        elif (items := items_of(cx.b, value)) is not None:
            opening, closing = "[]" if isinstance(type_of(value), Fixed) else "()"
            pieces[-1] += opening
            add_all(items, ", ")
            pieces[-1] += closing
        elif isinstance(value, Typed) and isinstance(value.type, Struct):
            for k, (name, item) in enumerate(zip(value.type.fields, value.type.items, strict=True)):
                pieces[-1] += f"{', ' if k else f'{value.type}('}{name}="
                add(Typed(cx.b.extract(value.inst, k), item))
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


def _with_builder(build: Callable[..., Value], cx: Context, *args: Value) -> Value:
    return build(cx.b, *args)


def _by_components(build: Callable[..., Value]) -> Callable[..., Value]:
    return lambda cx, *args: each_scalar(cx.b, args, partial(build, cx))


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
    "bitcast": Special(
        "General", "x, T", "The bits of `x` as a `T` of the same size.", _by_components(_bitcast),
    ),
    "saturate": Special(
        "General", "x, T", "`x` as a `T`, clamped to its finite range.", _by_components(_saturate),
    ),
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
    "grad": Special(
        "Derivative", "f, wrt=None", "The function that gives the gradient of the function `f`.",
        partial(derivatives.gradient, "grad"),
    ),
    "value_and_grad": Special(
        "Derivative", "f, wrt=None", "The function that gives `f`'s result and its gradient.",
        partial(derivatives.gradient, "value_and_grad"),
    ),
    "stop_gradient": Special(
        "Derivative", "x", "`x`, as a constant to every derivative.", derivatives.stop_gradient,
    ),
    "with_gradient": Special(
        "Derivative", "*values",
        "`with_gradient(y, x, slope, ...)` is `y`, with `slope` as its derivative by `x`.",
        derivatives.with_gradient,
    ),
    "barrier": Special("Group", "", "Waits for the group, and orders its memory.", _barrier),
    "local_id": Special("Group", "", "This lane's position in its group.", _local_id),
    "uniform": Special(
        "Group", "element", "A barrier that reads one shared element.",
        lambda cx, place: atomics.call(cx.b, OPS["uniform"], place, [], is_used=True),
    ),
}
# fmt: on
SPECIALS |= {
    name: Special("Vector and matrix", parameters, doc, partial(_with_builder, build))
    for name, (parameters, doc, build) in geometry.BUILT_INS.items()
}

NAMES: dict[str, Value] = {
    **{name: Builtin(name) for name in (*BUILT_INS, *SPECIALS, *_SYNTAX, *FORMS)},
    **{name: TypeRef(type_) for name, type_ in {**NAMED_SCALARS, "int": INT}.items()},
    **{name: Literal(getattr(math, name), NOWHERE) for name in ("inf", "nan", "pi")},
}
PRELUDE_NAMES: dict[str, Value] = {
    name: Builtin(name) for name in (*MACHINE_OPS, "carry", "borrow", "unsigned", "width")
}
PRELUDE_NAMES |= {name: Builtin(name) for name in ("field", "with_field")}
PRELUDE_NAMES |= {type_.name: TypeRef(type_) for type_ in (I128, I256)}


def call(cx: Context, name: str, args: list[Value], is_used: bool = True) -> Value:
    b = cx.b
    if name in FORMS:
        return infer(b, name, args)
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
        most = len(parameters.split())
        if not parameters.startswith("*") and not most - parameters.count("=") <= len(args) <= most:
            _count(b, name, args, most)
        return SPECIALS[name].build(cx, *args)
    if name in ("min", "max"):
        if len(args) == 1:
            args = scalars_of(b, args[0]) if shape_of(args[0]) else items_of(b, args[0]) or args
        _count(b, name, args[:2], 2)
        return reduce(lambda x, y: apply(b, name, [x, y]), args)
    if name == AS_INDEX:
        if isinstance(args[0], Literal) and abs(args[0].value) < math.inf:
            return Literal(int(args[0].value), b.span)
        return each_scalar(b, args, lambda x: cast(b, x, INT) if is_float(x) else x)
    if name == "round" and len(args) == 2:
        return each_scalar(b, args, partial(scaling.round_to_digits, b))
    if name == "ldexp":
        _count(b, name, args, 2)
        return each_scalar(b, args, partial(scaling.ldexp, b))
    if name in PRELUDE_NAMES and name not in ("carry", "borrow"):
        return _machine(b, name, args)
    op = OPS[name]
    _count(b, name, args, op.arity + takes_element(name))
    if takes_element(name):
        return atomics.call(b, op, args[0], args[1:], is_used)
    if op.has(Trait.SUBGROUP):
        if name == "subgroup_ballot":
            return _subgroup(b, op, cx.unit.is_prelude, *args)
        return each_scalar(b, args, partial(_subgroup, b, op, cx.unit.is_prelude))
    if name == "group_broadcast":
        args = [args[0], existing_lane(cx, name, args[1])]
    return apply(b, name, args)


def _count(b: Builder, name: str, args: list[Value], wanted: int) -> None:
    if len(args) != wanted:
        message = f"`{name}` takes {counted(wanted, 'argument')}, not {len(args)}"
        example = ", ".join(["a[i]", "x", "y"][:wanted] if takes_element(name) else "abc"[:wanted])
        raise error(Code.CALL, message, b.span, f"call it as `{name}({example})`")


def _subgroup(b: Builder, op: Op, in_prelude: bool, *args: Value) -> Value:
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
