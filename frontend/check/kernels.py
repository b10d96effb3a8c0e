"""Builds a kernel: its arguments, the scalar code for the host, and its parallel loops."""

from lanewise.base.errors import Code, counted, error
from lanewise.frontend.check import arrays, statements
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.expressions import evaluate
from lanewise.frontend.check.functions import open_scope
from lanewise.frontend.check.iteration import assign_indices, targets_of
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import places
from lanewise.frontend.values.conversions import items_of, wrap
from lanewise.frontend.values.kinds import Pack, Typed
from lanewise.frontend.values.variables import Scope, assigned_names
from lanewise.ir import schedule
from lanewise.ir.builder import Builder
from lanewise.ir.headings import Heading, Kind, dimensions_of, is_unnamed
from lanewise.ir.host import Host
from lanewise.ir.nodes import Function, Kernel, Loop, constant, parameter
from lanewise.ir.types import I32, INT, MAX_SIZE, stored
from lanewise.ir.verifier import MOST_EXTENTS


def build_kernel(cx: Context) -> Kernel:
    assert cx.instance is not None
    declaration, setup = cx.instance.declaration, cx.instance.function
    host = cx.host = Host(cx.b)
    setup.body = cx.b.block
    body = declaration.node.body
    scalars = {}
    for p in declaration.parameters:
        if p.kind is Kind.SCALAR:
            type_ = cx.concrete(p.type)
            scalars[p.name] = wrap(cx.b, host.scalar(cx.b, p.name, stored(type_)), type_)
    open_scope(cx, list(statements.own_statements(cx, body)), scalars)
    heading = declaration.heading(cx.instance.types, cx.instance.statics)
    _declare_arrays(cx, host, heading)
    workgroup = _workgroup(cx, declaration.workgroup)

    def parallel_loop(node: s.For, kind: str) -> None:
        with statements.recovering(cx, node.iterable):
            _parallel_loop(cx, host, node, kind, workgroup)

    cx.parallel_loop = parallel_loop
    statements.block(cx, body)
    if not host.loops and any(statements.parallel_kind(cx, x) for x in s.statements_in(body)):
        # Constants have ruled out every loop, so the kernel does nothing.
        nothing = Function(declaration.name, (parameter(I32, "_"),), span=declaration.span)
        host.finish_loop(Loop(nothing, (constant(I32, 0),)))
    if not host.loops and not cx.errors and not cx.abandoned:
        fix = "add `for i in grid(n):`, or drop `@kernel` to make it a function"
        cx.fail(Code.MISPLACED, f"`{declaration.name}` has no parallel loop", declaration.node, fix)
    arguments, buffers, loops = tuple(host.arguments), tuple(host.buffers), tuple(host.loops)
    return schedule.simplified(
        Kernel(declaration.name, declaration.span, arguments, buffers, loops, setup, (), heading)
    )


def _declare_arrays(cx: Context, host: Host, heading: Heading) -> None:
    statics = cx.scope.statics
    for name in dimensions_of(heading.parameters):
        size = host.argument(name, name, I32, is_size=True)
        if not is_unnamed(name):
            statics[name] = Typed(size, INT)
    for p in heading.parameters:
        if any(isinstance(axis, int) and not 0 <= axis <= MAX_SIZE for axis in p.shape):
            message = f"these constants give `{p.name}` a size outside 0 to {MAX_SIZE:,}"
            raise error(Code.ANNOTATION, message, p.span, "pass other values")
        if p.is_array:
            statics[p.name] = places.in_storage(host.array(p), p.type)


def _workgroup(cx: Context, node: s.Node | None) -> tuple[int, ...]:
    if node is None:
        return ()
    sizes = []
    for item in node.items if isinstance(node, s.Display) else [node]:
        if isinstance(item, s.Constant) and isinstance(item.value, str):
            item = s.Name(item.start, item.end, item.value)
        value = evaluate(cx, item)
        for part in value.items if isinstance(value, Pack) else [value]:
            sizes.append(arrays.known_integer(cx.b, part, "a workgroup's size"))
    if not 1 <= len(sizes) <= 3 or not all(0 < size <= MAX_SIZE for size in sizes):
        fix = "write `workgroup=256` or `workgroup=(16, 16)`"
        cx.fail(Code.CALL, "a workgroup has one to three positive sizes", node, fix)
    return tuple(sizes)


def _parallel_loop(
    cx: Context, host: Host, node: s.For, kind: str, workgroup: tuple[int, ...]
) -> None:
    call = node.iterable
    assert isinstance(call, s.Call) and cx.instance is not None
    values = [evaluate(cx, arg) for arg in call.args]
    if len(values) == 1 and (several := items_of(cx.b, values[0])) is not None:
        values = several
    if call.keywords or not 1 <= len(values) <= MOST_EXTENTS[kind]:
        message = f"`{kind}` takes one to {MOST_EXTENTS[kind]} extents"
        cx.fail(
            Code.CALL, message, call, "multiply some together, and take them apart with `divmod`"
        )
    if kind == "groups" and not workgroup:
        fix = "write `@kernel(workgroup=256)`"
        cx.fail(Code.MISPLACED, "a `groups` loop needs to know the size of a group", call, fix)
    targets = targets_of(node.target, len(values))
    if len(targets) != len(values):
        message = f"this loop gives {counted(len(values), 'index', 'indices')}, not {len(targets)}"
        cx.fail(Code.CALL, message, node.target, "name one variable for each extent")
    cx.at(call)
    host.start_loop(is_nested=cx.scope.depth > 0)
    extents = tuple(arrays.extent(cx, value, "extent") for value in values)

    indices = [parameter(I32, t.id if isinstance(t, s.Name) else None) for t in targets]
    body = Function(cx.instance.declaration.name, tuple(indices), span=cx.span(node))
    loop = Loop(body, extents, kind == "groups", workgroup if kind == "groups" else ())
    cx.outer = outer = cx.scope
    assigned = assigned_names(s.statements_in([node]))
    own = [name for name in assigned if not outer.may_be_set(name) and name not in outer.statics]
    cx.scope = Scope(node, own, cx.lessons)
    cx.b, cx.workgroup = Builder(body.body, body.span, deduplicate=False), loop.workgroup
    serial, cx.loops = cx.loops, []  # a jump in the body is not one of theirs
    try:
        assign_indices(cx, node, targets, [Typed(index, INT) for index in indices])
        statements.block(cx, node.body)
    finally:
        cx.b, cx.scope, cx.outer, cx.workgroup = host.setup, outer, None, ()
        cx.loops = serial
    host.finish_loop(loop)
