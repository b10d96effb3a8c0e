"""Checks statements and control flow. An error in one statement does not stop the next."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import islice, product

from lanewise.base import limits
from lanewise.base.errors import Code, CompileError
from lanewise.frontend.check import assignments
from lanewise.frontend.check.annotations import builtin_named
from lanewise.frontend.check.context import Context, Exits
from lanewise.frontend.check.expressions import condition, evaluate, perform
from lanewise.frontend.check.iteration import (
    Axis,
    axes_of,
    has_trips,
    index_type,
    known_range,
    range_operands,
    start_trip,
)
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.conversions import as_type, check, convert
from lanewise.frontend.values.kinds import (
    NOTHING,
    Abandoned,
    Literal,
    Text,
    Typed,
    describe,
    type_of,
)
from lanewise.frontend.values.variables import Flow, assigned_names
from lanewise.ir.nodes import Block, Inst, Site, Var, constant, parameter
from lanewise.ir.types import BOOL, VOID, stored
from lanewise.ir.verifier import MOST_EXTENTS

# Longer `elif` chains continue under a flag, so that the IR stays shallow.
_NESTED_BRANCHES = 12


@contextmanager
def recovering(cx: Context, node: s.Node) -> Iterator[None]:
    """Records an error in `node`, and lets checking go on without errors that follow from it."""
    try:
        try:
            yield
            return
        except RecursionError:
            cx.fail(Code.LIMIT, "this is nested too deeply", node, "split it into statements")
    except CompileError as problem:
        cx.errors += problem.diagnostics
        if any(found.code is Code.LIMIT for found in problem.diagnostics):
            cx.errors, errors = [], cx.errors
            raise CompileError(*errors) from None
    except Abandoned:
        cx.abandoned = True
    for name in assigned_names([node]):
        cx.scope.poison(name)
    if isinstance(node, s.Return):
        cx.scope.flow.reachable = False


def block(cx: Context, statements: Sequence[s.Node]) -> None:
    known = len(cx.scope.statics)
    for node in statements:
        if not cx.scope.flow.reachable:
            break
        # After `if True: return`, the rest is still checked, into a block that nothing runs.
        with cx.b.region() if cx.b.ended else nullcontext(), recovering(cx, node):
            _statement(cx, node)
    # Which array a name stands for must not depend on the path taken.
    while cx.scope.depth and len(cx.scope.statics) > known:
        cx.scope.expired.add(cx.scope.statics.popitem()[0])


def parallel_kind(cx: Context, node: s.Node) -> str | None:
    """ "grid" or "groups", if `node` is such a loop."""
    if isinstance(node, s.For) and isinstance(node.iterable, s.Call):
        kind = builtin_named(cx, node.iterable.callee)
        if kind in MOST_EXTENTS:
            return kind
    return None


def own_statements(cx: Context, body: Sequence[s.Node]) -> Iterator[s.Node]:
    """Those in and under `body`, less the parallel loops, which have variables of their own."""
    for node in body:
        if cx.host is None or cx.outer or not parallel_kind(cx, node):
            yield node
            for inner in s.blocks_of(node):
                yield from own_statements(cx, inner)


def _statement(cx: Context, node: s.Node) -> None:
    match node:
        case s.Assignment():
            assignments.assignment(cx, node)
        case s.Annotated():
            assignments.annotated(cx, node)
        case s.Augmented():
            assignments.augmented(cx, node)
        case s.ExpressionStatement():
            perform(cx, node.value)
        case s.If():
            _if(cx, node)
        case s.While():
            _while(cx, node)
        case s.For():
            _for(cx, node)
        case s.Return():
            _return(cx, node)
        case s.Jump():
            _jump(cx, node)
        case s.Assert():
            _assert(cx, node)
        case _:
            message = "definitions and imports belong at the top level"
            cx.fail(Code.MISPLACED, message, node, "move it out of this function")


def _test(cx: Context, node: s.Node) -> Inst:
    with recovering(cx, node):
        return condition(cx, node)
    return parameter(BOOL, None)  # a stand-in after an error, so that the body is still checked


@contextmanager
def _nested(cx: Context) -> Iterator[None]:
    cx.scope.depth += 1
    try:
        yield
    finally:
        cx.scope.depth -= 1


def _if(cx: Context, node: s.If) -> None:
    outcomes: list[Flow] = []
    groups = [
        node.branches[first : first + _NESTED_BRANCHES]
        for first in range(0, len(node.branches), _NESTED_BRANCHES)
    ]
    unmatched = Var("unmatched", BOOL)
    for group in groups:
        if not cx.scope.flow.reachable:
            break
        with nullcontext() if group is groups[0] else cx.b.when(cx.b.get(unmatched)), _nested(cx):
            if group is groups[-1]:
                _branches(cx, group, node.otherwise, outcomes)
            else:
                cx.b.set(unmatched, False)
                _branches(cx, group, unmatched, outcomes)
    cx.scope.flow = Flow.join([*outcomes, cx.scope.flow])


def _branches(
    cx: Context,
    branches: list[tuple[s.Node, list[s.Node]]],
    otherwise: list[s.Node] | Var,
    outcomes: list[Flow],
) -> None:
    """Checks a chain of branches, and adds the flow at the end of each to `outcomes`.

    The scope is left with the flow of the case in which no condition holds.
    """
    if not branches:
        if isinstance(otherwise, Var):
            cx.b.set(otherwise, True)
        else:
            block(cx, otherwise)
        return
    node, body = branches[0]
    test = _test(cx, node)
    known = test.attr if test.is_constant and cx.specialising else None
    before = cx.scope.flow.copy()
    then: Block = []
    rest: Block = []
    if known is not False:
        with cx.b.region(then):
            block(cx, body)
        outcomes.append(cx.scope.flow)
    cx.scope.flow = replace(before, reachable=known is not True)
    if known is not True:
        with cx.b.region(rest):
            _branches(cx, branches[1:], otherwise, outcomes)
    cx.at(node).branch(test, then, rest)


def _loop_body(cx: Context, body: list[s.Node], exits: Exits) -> Flow:
    """Checks a loop's body once, and gives the flow into the next trip."""
    cx.loops.append(exits)
    try:
        block(cx, body)
    finally:
        cx.loops.pop()
    return Flow.join([cx.scope.flow, *exits.continues])


def _while(cx: Context, node: s.While) -> None:
    cx.scope.enter_loop(assigned_names(own_statements(cx, node.body)))
    exits = Exits()
    with _nested(cx), cx.b.region() as body:
        test = _test(cx, node.condition)
        forever = test.is_constant and test.attr
        skipped = replace(cx.scope.flow, reachable=not forever)
        cx.at(node.condition).break_if(cx.b.op("not", test))
        _loop_body(cx, node.body, exits)
    cx.at(node).emit("loop", regions=(body,))
    cx.scope.flow = Flow.join([skipped, *exits.breaks])
    leaves = (s.Return, s.Assert)
    returns = any(isinstance(inner, leaves) for inner in own_statements(cx, node.body))
    if forever and not (exits.breaks or returns or cx.errors):
        cx.fail(Code.MISPLACED, "this loop never ends", node, "add a `break` or a `return`")


def _for(cx: Context, node: s.For) -> None:
    call = node.iterable
    kind = builtin_named(cx, call.callee) if isinstance(call, s.Call) else None
    if kind in MOST_EXTENTS and cx.parallel_loop and cx.outer is None:
        cx.parallel_loop(node, kind)
        return
    try:
        if kind in MOST_EXTENTS:
            fix = "put it in a `@kernel`, outside any other parallel loop; inside one, use `range`"
            cx.fail(Code.MISPLACED, f"a `{kind}` loop cannot stand here", call, fix)
        if kind == "unroll" and isinstance(call, s.Call) and len(call.args) == 1:
            call = call.args[0]
        axes = axes_of(cx, node.target, call)
        (_unroll if call is not node.iterable or axes[0].must_unroll else _range)(cx, node, axes)
    except (CompileError, Abandoned):
        for name in assigned_names(own_statements(cx, node.body)):
            cx.scope.poison(name)
        raise


def _range(cx: Context, node: s.For, axes: list[Axis]) -> None:
    ranges = [range_operands(cx, axis) for axis in axes]
    cx.scope.enter_loop(assigned_names(own_statements(cx, [node])))
    runs = all(has_trips(*bounds) for _, *bounds in ranges)
    before, exits = cx.scope.flow.copy(), Exits()
    if len(axes) > 1 and "break" in _jumps_in(node.body):
        exits.stopped = cx.b.variable("stopped", constant(BOOL, False))
    with _nested(cx), ExitStack() as loops:
        indices: list[Typed] = []
        for axis, (type_, start, stop, step) in zip(axes, ranges, strict=True):
            if indices and (stopped := exits.stopped):
                # Once the inner loop is closed, a `break` in it leaves the one around it too.
                loops.callback(lambda flag: cx.b.break_if(cx.b.get(flag)), stopped)
            name = axis.target.id if isinstance(axis.target, s.Name) and not axis.item else None
            index = loops.enter_context(cx.at(node).for_range(start, stop, step, name))
            indices.append(Typed(index, type_))
        start_trip(cx, node, axes, indices)
        after = _loop_body(cx, node.body, exits)
    cx.scope.flow = Flow.join([after if runs else before, *exits.breaks])
    cx.scope.flow.maybe |= before.maybe


def _unroll(cx: Context, node: s.For, axes: list[Axis]) -> None:
    ranges = [known_range(cx, axis)[: limits.UNROLLED_TRIPS + 1] for axis in axes]
    numbers = list(islice(product(*ranges), limits.UNROLLED_TRIPS + 1))
    trips = cx.enclosing_trips * len(numbers)
    inner = list(s.statements_in(node.body))
    length = sum(statement.end - statement.start for statement in inner)
    # Trips that are still to come count too, so that nested loops are refused before they are
    # built.
    cx.trips_unrolled += len(numbers)
    cx.characters_unrolled += len(numbers) * length
    if (
        max(trips, cx.trips_unrolled) > limits.UNROLLED_TRIPS
        or max(trips * length, cx.characters_unrolled) > limits.UNROLLED_CHARACTERS
    ):
        message = (
            f"a function may unroll {limits.UNROLLED_TRIPS:,} trips and "
            f"{limits.UNROLLED_CHARACTERS:,} characters of code in all"
        )
        cx.fail(Code.LIMIT, message, node.iterable, "use a plain `range`")
    names = [axis.target.id for axis in axes if isinstance(axis.target, s.Name)]
    if axes[0].item or (len(axes) > 1 and axes[0].target is node.target):
        names = []  # the target is an item or a vector, and not a constant index
    elif len(names) < len(axes):
        cx.fail(Code.CONVERSION, "a range gives one number at a time", node.target, "use one name")

    scope, changed = cx.scope, assigned_names(inner)
    types = [index_type(cx, axis.node, axis.bounds) for axis in axes]
    jumps = _jumps_in(node.body)
    stopped = cx.b.variable("stopped", constant(BOOL, False)) if "break" in jumps else None
    outer = cx.enclosing_trips, cx.specialising
    cx.enclosing_trips, cx.specialising = trips, True
    breaks: list[Flow] = []
    errors = len(cx.errors)
    for position in numbers:
        if len(cx.errors) > errors or not scope.flow.reachable or cx.b.ended:
            break
        indices = [
            Typed(as_type(cx.b, Literal(number, cx.span(axis.node)), type_), type_)
            for axis, number, type_ in zip(axes, position, types, strict=True)
        ]
        exits = Exits(breaks, unrolled=True, stopped=stopped)
        # A trip that can be left early is a loop that runs once.
        with _nested(cx), cx.at(node).loop() if jumps else nullcontext():
            if stopped:
                cx.b.break_if(cx.b.get(stopped))
            start_trip(cx, node, axes, indices)
            scope.statics |= {
                n: x for n, x in zip(names, indices, strict=False) if n not in changed
            }
            scope.flow = _loop_body(cx, node.body, exits)
            for name in names:
                scope.statics.pop(name, None)
            if jumps and not cx.b.ended:
                cx.b.emit("break")
    scope.flow = Flow.join([scope.flow, *breaks])
    cx.enclosing_trips, cx.specialising = outer


def _jumps_in(body: list[s.Node]) -> set[str]:
    """Which of `break` and `continue` apply to the loop with this body."""
    found = set()
    for statement in body:
        if isinstance(statement, s.Jump) and statement.keyword != "pass":
            found.add(statement.keyword)
        elif isinstance(statement, s.If):
            found.update(*map(_jumps_in, s.blocks_of(statement)))
    return found


def _jump(cx: Context, node: s.Jump) -> None:
    b, flow = cx.at(node), cx.scope.flow
    if node.keyword == "pass":
        return
    if cx.loops:
        exits = cx.loops[-1]
        (exits.breaks if node.keyword == "break" else exits.continues).append(flow.copy())
        if exits.stopped and node.keyword == "break":
            b.set(exits.stopped, True)
        b.emit("break" if exits.unrolled else node.keyword)
    elif cx.outer is None:
        cx.fail(Code.MISPLACED, f"`{node.keyword}` is outside a loop", node, "use `return`")
    elif node.keyword == "break":
        message = "`break` cannot stop a parallel loop, whose indices run in no order"
        cx.fail(Code.MISPLACED, message, node, "use `continue` to end this index")
    else:
        b.emit("return")
    flow.reachable = False


def _return(cx: Context, node: s.Return) -> None:
    if cx.host and cx.outer is None:
        fix = "put the loops under an `if`, or leave a serial loop with `break`"
        cx.fail(Code.MISPLACED, "a kernel cannot return outside its parallel loops", node, fix)
    value = NOTHING if node.value is None else evaluate(cx, node.value)
    if cx.result == VOID and value != NOTHING:
        if cx.host:
            fix = "store it in an `Out[...]` parameter"
            cx.fail(Code.RETURN, "a kernel cannot return a value", node, fix)
        fix = f"add `-> {type_of(value) or 'u32'}` after its parameters"
        cx.fail(Code.RETURN, "this function does not say what it returns", node, fix)
    if cx.result != VOID and value == NOTHING:
        cx.fail(Code.RETURN, f"this function must return {cx.result}", node, "return a value")
    args = [] if value == NOTHING else [convert(cx.b, value, cx.result, "the result")]
    cx.at(node).emit("return", args)
    cx.scope.flow.reachable = False


def _assert(cx: Context, node: s.Assert) -> None:
    test = condition(cx, node.condition)
    text = cx.span(node.condition).text
    if node.message is not None:
        message = evaluate(cx, node.message)
        if not isinstance(message, Text):
            problem = f"the message of `assert` must be a string, not {describe(message)}"
            cx.fail(Code.CALL, problem, node.message, "show values with `print(...)`")
        text = message.text
    b = cx.at(node)
    check(b, test, Site(b.span, f"assertion failed: {text}", ends_lane=True))
    if test.is_constant and not test.attr and not cx.host:
        # So that `assert False` can close a function that otherwise returns a value.
        b.emit("return", [] if cx.result == VOID else [constant(stored(cx.result), 0)])
        cx.scope.flow.reachable = False
