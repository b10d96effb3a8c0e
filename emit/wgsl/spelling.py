"""How WGSL writes each op and each number, and where it needs brackets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lanewise.ir.ops import Trait, with_trait
from lanewise.ir.types import BOOL, F32, F64, I32, I64, U32, U64, Scalar

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
BINARY = {
    "add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^",
    "raw_div": "/", "raw_floordiv": "/", "raw_mod": "%", "raw_shl": "<<", "raw_shr": ">>",
    **_COMPARISONS,
    **{f"raw_{op}": symbol for op, symbol in _COMPARISONS.items()},
}  # fmt: skip
FUNCTIONS = {
    "abs": "abs", "min": "min", "max": "max", "popcount": "countOneBits",
    "clz": "countLeadingZeros", "ctz": "countTrailingZeros", "reverse_bits": "reverseBits",
    **{f"raw_{op}": op for op in with_trait(Trait.HAS_RAW) if f"raw_{op}" not in BINARY},
    "raw_rsqrt": "inverseSqrt",
    **{f"subgroup_{op}": f"subgroup{op.title()}" for op in ("min", "max", "any", "all")},
    "subgroup_ballot": "subgroupBallot", "subgroup_shuffle": "subgroupShuffle",
    "subgroup_sum": "subgroupAdd", "subgroup_scan": "subgroupInclusiveAdd",
}  # fmt: skip
_ATOMICS = with_trait(Trait.ATOMIC) - {"atomic_cas"}
ON_POINTERS = {
    **{op: f"atomic{op.removeprefix('atomic_').title()}" for op in _ATOMICS},
    "weak_cas": "atomicCompareExchangeWeak",
    "uniform": "workgroupUniformLoad",
}
BUILTINS = {
    "workgroup_id": "workgroup_id",
    "num_workgroups": "num_workgroups",
    "lane": "local_invocation_index",
    "subgroup_size": "subgroup_size",
    "subgroup_lane": "subgroup_invocation_id",
}

_PRODUCTS, _SUMS = ("*", "/", "%"), ("+", "-")
_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_UNARY = "unary"


@dataclass(frozen=True, slots=True)
class Expression:
    """Some WGSL, with enough of its structure to bracket or negate it."""

    text: str
    operator: str = ""
    """The outermost operator; empty if there is none."""
    operands: tuple["Expression", ...] = ()
    exact: bool = False
    """Whether it compares integers or bools, so that it can be negated by changing the operator."""

    @property
    def enclosed(self) -> str:
        return f"({self.text})" if self.operator else self.text


def binary(symbol: str, left: Expression, right: Expression, exact: bool = False) -> Expression:
    # WGSL gives no precedence between bitwise operators and the rest, nor to a shift's operands.
    tighter: tuple[str, ...] = ("", _UNARY)
    chained: tuple[str, ...] = (symbol,) if symbol in "&|^" else ()
    if symbol in _PRODUCTS:
        chained = _PRODUCTS
    elif symbol in _SUMS:
        tighter, chained = tighter + _PRODUCTS, _SUMS
    elif symbol in _OPPOSITE:
        tighter += _PRODUCTS + _SUMS
    first = left.text if left.operator in tighter + chained else left.enclosed
    second = right.text if right.operator in tighter else right.enclosed
    return Expression(f"{first} {symbol} {second}", symbol, (left, right), exact)


def unary(symbol: str, operand: Expression) -> Expression:
    return Expression(symbol + operand.enclosed, _UNARY, (operand,))


def negated(condition: Expression) -> Expression:
    if condition.operator == _UNARY:
        return condition.operands[0]
    if condition.exact and condition.operator in _OPPOSITE:
        left, right = condition.operands
        return binary(_OPPOSITE[condition.operator], left, right, exact=True)
    return unary("!", condition)


def call(name: str, args: Sequence[Expression]) -> Expression:
    # In `f(a < b, c > d)`, WGSL would take `a<b, c>` for a template.
    texts, may_close = list[str](), False
    for arg in reversed(args):
        texts.append(arg.enclosed if may_close and arg.operator == "<" else arg.text)
        may_close |= arg.operator in (">", ">=", ">>")
    return Expression(f"{name}({', '.join(reversed(texts))})")


def literal(type_: Scalar, value: float, suffixed: bool = False) -> Expression:
    """Writes a constant. `suffixed` marks an i32 with `i`, for where WGSL cannot infer its type."""
    if type_ is BOOL:
        return Expression("true" if value else "false")
    if type_ is F32:
        # The shortest decimal for the largest f32 is above it, and browsers refuse that.
        largest = abs(value) == float(np.finfo(np.float32).max)
        text = "0x1.fffffep+127f" if largest else f"{np.float32(abs(value))!s}f"
    elif type_ is F64:
        text = f"{abs(value)!r}lf"
    elif value == type_.min != 0:
        # No literal reaches the least i64, and naga cannot subtract i64s in a `const`.
        smallest = "i32(-2147483648)" if type_ is I32 else f"i64({type_.min + 1} - 1)"
        return Expression(smallest)
    else:
        size = abs(int(value))
        is_pattern = size >= 0xFFFF and type_.kind == "u" and size % 100 != 0
        suffix = {U32: "u", I32: "i" if suffixed else "", U64: "lu", I64: "li"}[type_]
        text = (f"{size:#x}" if is_pattern else str(size)) + suffix
    return Expression(f"-{text}", _UNARY) if value < 0 else Expression(text)
