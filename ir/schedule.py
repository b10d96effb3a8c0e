"""When a kernel's loops run, if its host code says so.

Most kernels run each loop once, in order. In a *scheduled* one the loops have labels, and the host
code has a `launch` wherever one runs, perhaps in a branch or a serial loop. Each launch sees the
values that the arguments were last bound to.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from lanewise.ir import dims
from lanewise.ir.callgraph import instructions
from lanewise.ir.nodes import Argument, Function, Inst, Kernel, Loop, constant, parameter, walk
from lanewise.ir.types import I32


def is_scheduled(kernel: Kernel) -> bool:
    return any(loop.label for loop in kernel.loops)


def labels_of(kernel: Kernel) -> list[int]:
    """The launch that runs each loop. One with no label runs with the loop before it."""
    labels = [0]
    for loop in kernel.loops:
        labels.append(loop.label or labels[-1])
    return labels[1:]


def loops_by_label(kernel: Kernel) -> dict[int, list[Loop]]:
    found: dict[int, list[Loop]] = {}
    for label, loop in zip(labels_of(kernel), kernel.loops, strict=True):
        found.setdefault(label, []).append(loop)
    return found


def opening(kernel: Kernel) -> int:
    """How many of the first loops surely run just once, in order, before any of the others."""
    if not is_scheduled(kernel):
        return len(kernel.loops)
    labels, launches, count = labels_of(kernel), _in_host_code(kernel, "launch"), 0
    times = Counter(inst.attr for inst in launches)
    for inst in launches:
        own = labels.count(inst.attr)
        is_next = labels[count : count + own] == [inst.attr] * own
        if not (is_next and times[inst.attr] == 1 and _is_unconditional(kernel, inst)):
            break
        count += own
    return count


def arguments_of(loop: Loop) -> list[Argument]:
    """Those that its extents and its body read."""
    values = [*loop.extents, *(arg for inst in instructions(loop.body) for arg in inst.args)]
    return list(dict.fromkeys(value.attr for value in values if value.op == "arg"))


def sources_of(argument: Argument) -> set[str]:
    """The keys of the given or bound arguments that decide its value."""
    if argument.reciprocal:
        return {argument.reciprocal.key}
    return set(dims.names(argument.key if argument.formula is None else argument.formula))


def changing_keys(kernel: Kernel) -> frozenset[str]:
    """The arguments that may differ between launches, with the formulas that depend on them."""
    binds = _in_host_code(kernel, "bind")
    times = Counter(inst.attr for inst in binds)
    keys = {i.attr.key for i in binds if times[i.attr] > 1 or not _is_unconditional(kernel, i)}
    return frozenset(a.key for a in kernel.arguments if keys & sources_of(a))


def formulas_of(kernel: Kernel, key: str) -> list[str]:
    """The keys of the formulas that must be worked out again once `key` has been bound."""
    return [a.key for a in kernel.arguments if a.formula is not None and key in sources_of(a)]


def deciding(kernel: Kernel) -> list[Inst]:
    """The values that the host's branches and serial loops depend on."""
    code = list(walk(kernel.setup.body)) if kernel.setup and is_scheduled(kernel) else []
    seen = set(found := [arg for inst in code if inst.regions for arg in inst.args])
    for value in found:
        writes = (x for x in code if value.op == "get" and x.op == "set" and x.attr is value.attr)
        found += (new := [x for x in dict.fromkeys([*value.args, *writes]) if x not in seen])
        seen.update(new)
    return found


def simplified(kernel: Kernel) -> Kernel:
    """Takes a kernel that was built with a `launch` for each loop, and keeps what it needs.

    Constants may have ruled out some launches. If the rest just run in order, the labels go.
    """
    assert kernel.setup is not None
    launched = {inst.attr for inst in _in_host_code(kernel, "launch")}
    if dead := [loop for loop in kernel.loops if loop.label not in launched]:
        kernel = _without(kernel, dead)
    if opening(kernel) < len(kernel.loops) or changing_keys(kernel):
        return kernel
    assert kernel.setup is not None
    kernel.setup.body[:] = [inst for inst in kernel.setup.body if inst.op != "launch"]
    return replace(kernel, loops=tuple(replace(loop, label=0) for loop in kernel.loops))


def _without(kernel: Kernel, dead: list[Loop]) -> Kernel:
    """Drops loops that nothing launches, and the arguments whose `bind` went with the launch."""
    bound = {inst.attr.key for inst in _in_host_code(kernel, "bind")}
    made = (a.key for a in kernel.arguments if a.key.startswith("<") and a.formula is None)
    unbound = set(made) - bound
    arguments = tuple(a for a in kernel.arguments if not unbound & sources_of(a))
    empty = Function(kernel.name, (parameter(I32, "_"),), span=dead[0].body.span)
    loops = [loop for loop in kernel.loops if loop not in dead]
    return replace(
        kernel, arguments=arguments, loops=tuple(loops or [Loop(empty, (constant(I32, 0),))])
    )


def _in_host_code(kernel: Kernel, op: str) -> list[Inst]:
    found: Iterable[Inst] = walk(kernel.setup.body) if kernel.setup else ()
    return [inst for inst in found if inst.op == op]


def _is_unconditional(kernel: Kernel, inst: Inst) -> bool:
    return kernel.setup is not None and inst in kernel.setup.body
