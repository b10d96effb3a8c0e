"""Derivatives as declarations, and the built-ins that make or steer them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NoReturn

from lanewise.base.errors import Code, error, suggestion
from lanewise.frontend.check.context import Context
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.aggregates import each_scalar, scalars_of, shape_of
from lanewise.frontend.values.conversions import convert, settle, wrap
from lanewise.frontend.values.declarations import Declaration, Derivation
from lanewise.frontend.values.kinds import (
    FunctionRef,
    Literal,
    Pack,
    Text,
    Typed,
    Value,
    describe,
    is_weak,
    type_of,
)
from lanewise.ir.builder import Builder
from lanewise.ir.derivatives.requests import Mode, Request, layout_of, may_hold_floats
from lanewise.ir.headings import Kind
from lanewise.ir.nodes import Inst
from lanewise.ir.records import put_together, taken_apart
from lanewise.ir.types import Scalar, is_tuple, promote

_WHAT = {
    "vjp": "The gradients",
    "jvp": "The tangents",
    "grad": "The gradient",
    "value_and_grad": "The value and the gradient",
}


def request_for(
    original: Declaration,
    mode: Mode,
    wrt: str | tuple[str, ...] | None,
    fail: Callable[[str, str], NoReturn],
) -> Request:
    """Checks that `original` has such a derivative. If not, `fail` gets the reason and a fix."""
    name, own = original.name, {p.name: p for p in original.parameters}

    def is_choice(key: str) -> bool:
        p = own[key]
        is_input = p.kind in (Kind.SCALAR, Kind.IN, Kind.INOUT)
        is_whole = not is_tuple(p.type) if original.is_kernel else not p.is_array
        return is_input and is_whole and may_hold_floats(p.type)

    choices = list(filter(is_choice, own))
    usage = f"choose among {', '.join(choices)}" if choices else "give it an input of floats"
    request = Request(mode, next(iter(own), "") if wrt is None else wrt)
    if not (own and request.names):
        fail(f"there is nothing to differentiate `{name}` by", usage)
    for key in request.names:
        if key not in own:
            fail(f"`{name}` has no parameter `{key}`", suggestion(key, own) or usage)
        if request.names.count(key) > 1:
            fail(f"`{key}` is named twice", "name it once")
        if not is_choice(key):
            if own[key].is_array and not original.is_kernel:
                usage = "pass its element or a vector, or take `lw.vjp` of a kernel that calls this"
            elif is_tuple(own[key].type):
                usage = "use a vector or a struct in place of the tuple"
            fail(f"`{name}` has no derivative by `{own[key]}`", usage)
    result = original.result
    outputs = [p.type for p in own.values() if p.is_written] if original.is_kernel else [result]
    if not any(map(may_hold_floats, outputs)):
        fail(f"`{name}` gives no floats, so it has no derivative", "give it a result of floats")
    is_one = isinstance(result, Scalar) and result.kind != "c"
    if mode in ("grad", "value_and_grad") and not is_one:
        gives = "is a kernel" if original.is_kernel else f"gives {result}"
        fix = "use `lw.vjp`, or take the gradient of a function that reduces this to one number"
        fail(f"`{mode}` needs one real result, and `{name}` {gives}", fix)
    return request


def derived(original: Declaration, request: Request) -> Declaration:
    """The same request always gives the same declaration."""
    if request not in original.derivatives:
        layout = layout_of(request, original.parameters, original.result, original.is_kernel)
        by = " and ".join(f"`{name}`" for name in request.names)
        at, name = (original.node.start, original.node.end), original.identifier
        doc = s.Constant(*at, f"{_WHAT[request.mode]} of `{original.name}`, by {by}.")
        body: list[s.Node] = [s.ExpressionStatement(*at, doc)]
        node = replace(original.node, name=s.Name(*at, f"{name}_{request.mode}"), body=body)
        made = Declaration(
            original.unit, node, layout.parameters, layout.result, original.is_kernel
        )
        made.derivation = Derivation(original, request, layout)
        made.overloads = tuple(derived(member, request) for member in original.overloads)
        made.type_variables = original.type_variables  # one may have been only in an output
        original.derivatives[request] = made
    return original.derivatives[request]


def gradient(mode: Mode, cx: Context, function: Value, wrt: Value | None = None) -> Value:
    """`grad(f)`, `grad(f, "y")` or `grad(f, ("x", "y"))`."""
    span = cx.b.span
    if not isinstance(function, FunctionRef):
        message = f"`{mode}` takes a function, not {describe(function)}"
        raise error(Code.CALL, message, span, f"write `{mode}(f)(x)`, where `f` is a `def`")
    items = wrt.items if isinstance(wrt, Pack) else [wrt] if wrt else []
    names = tuple(item.text for item in items if isinstance(item, Text))
    if len(names) < len(items):
        message = f"`{mode}` takes the names of parameters, as strings"
        raise error(Code.CALL, message, span, f'write `{mode}(f, "y")` or `{mode}(f, ("x", "y"))`')
    chosen = names if isinstance(wrt, Pack) else next(iter(names), None)
    original = function.declaration

    def fail(message: str, fix: str) -> NoReturn:
        raise error(Code.NO_DERIVATIVE, message, span, fix)

    return FunctionRef(derived(original, request_for(original, mode, chosen, fail)))


def stop_gradient(cx: Context, value: Value) -> Value:
    b = cx.b
    if isinstance(value, Pack):
        return replace(value, items=tuple(stop_gradient(cx, item) for item in value.items))
    if isinstance(value, Literal) or is_weak(value):
        return value  # no input reaches it
    if not isinstance(value, Typed):
        message = f"`stop_gradient` takes a value, not {describe(value)}"
        raise error(Code.CALL, message, b.span, "apply it to each element that you read")
    scalars = (_stopped(b, x) for x in taken_apart(b, value.inst))
    return replace(value, inst=put_together(b, value.inst.type, scalars))


def _stopped(b: Builder, scalar: Inst) -> Inst:
    return b.op("stop_gradient", scalar) if scalar.scalar.kind in "fc" else scalar


def with_gradient(cx: Context, *args: Value) -> Value:
    b = cx.b
    if len(args) < 3 or len(args) % 2 == 0:
        message = "`with_gradient` takes a value, and then pairs of an input and a derivative"
        raise error(Code.CALL, message, b.span, "write `with_gradient(y, x, dy_dx)`")
    result = stop_gradient(cx, args[0])
    for x, slope in zip(args[1::2], args[2::2], strict=True):
        own, by, given = map(shape_of, (result, x, slope))
        if given == own + by:
            inputs, slopes = (scalars_of(b, y) if shape_of(y) else [y] for y in (x, slope))
            result = each_scalar(b, [result], partial(_linked_to_all, b, inputs, iter(slopes)))
        elif own == by and given in (own, ()):
            result = each_scalar(b, [result, x, slope], partial(_linked, b))
        else:
            message = f"a derivative of shape {given} does not lead from shape {by} to shape {own}"
            fix = f"give it the shape {own + by}"
            raise error(Code.OPERANDS, message, b.span, fix)
    return result


def _linked_to_all(b: Builder, inputs: list[Value], slopes: Iterator[Value], y: Value) -> Value:
    for x in inputs:
        y = _linked(b, y, x, next(slopes))
    return y


def _linked(b: Builder, *values: Value) -> Value:
    """One scalar, whose derivative gains a multiple of another's."""
    types = [type_of(x) for x in values[:2]]
    floats = [x for x in types if isinstance(x, Scalar) and x.kind in "fc"]
    if len(floats) < 2 or (floats[0].kind, floats[1].kind) == ("f", "c"):
        message = f"`with_gradient` cannot link {describe(values[0])} to {describe(values[1])}"
        fix = "give it floats; for a real value of a complex `z`, name `z.real` and `z.imag`"
        raise error(Code.OPERANDS, message, b.span, fix)
    common = (promote(*floats) or floats[0]).widened
    y, x = (b.cast(settle(b, x), common) for x in values[:2])
    linked = b.op("with_gradient", y, x, convert(b, values[2], common, "the derivative"))
    return wrap(b, b.cast(linked, floats[0]), floats[0])
