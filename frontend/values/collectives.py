"""The types of the ops across a whole group."""

from collections.abc import Sequence

from lanewise.frontend.values.conversions import as_type, scalar_type, settle
from lanewise.frontend.values.kinds import Typed, Value
from lanewise.ir.builder import Builder
from lanewise.ir.types import BOOL, INT

_ON_BOOLS = {"group_min": "group_all", "group_max": "group_any"}


def across_group(b: Builder, op: str, values: Sequence[Value]) -> Value:
    """The result has the first operand's type, except that a sum of bools counts them."""
    type_ = scalar_type(b, values[0], f"the argument of `{op}`")
    if type_ is BOOL:
        op, type_ = _ON_BOOLS.get(op, op), INT if op in ("group_sum", "group_scan") else BOOL
    lanes = [settle(b, lane) for lane in values[1:]]
    return Typed(b.op(op, as_type(b, values[0], type_), *lanes), type_)
