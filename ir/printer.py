"""The IR as text, for people."""

from dataclasses import replace
from typing import TypeAlias

from lanewise.base.source import Span
from lanewise.ir import dims, effects
from lanewise.ir.callgraph import accesses, callees_first
from lanewise.ir.nodes import Access, Block, Buffer, Function, Inst, Kernel, Site, Var
from lanewise.ir.types import VOID

Line: TypeAlias = tuple[str, Span | None]


def print_kernel(kernel: Kernel) -> str:
    return "".join(f"{text}\n" for text, _ in listing(kernel))


def listing(kernel: Kernel) -> list[Line]:
    """Each line of the text, with where it came from."""
    lines: list[Line] = [(f"kernel {kernel.name}", kernel.span)]
    for argument in kernel.arguments:
        formula = "" if argument.formula is None else f" = {dims.show(argument.formula)}"
        lines.append((f"  argument ${argument.name}: {argument.type}{formula}", kernel.span))
    bodies = [loop.body for loop in kernel.loops]
    lines += [(f"  {_declaration(buffer)}", buffer.span) for buffer in accesses(*bodies)]
    for loop in kernel.loops:
        kind = "groups" if loop.cooperative else "grid"
        line = f"  {kind}({', '.join(map(_leaf, loop.extents))}) runs {loop.body.name}"
        if loop.workgroup:
            line += f", workgroup {' x '.join(map(str, loop.workgroup))}"
        line += f", {loop.width} indices a lane" if loop.width > 1 else ""
        lines.append((line, loop.body.span))
    setup = effects.host_code(kernel)
    if setup:
        lines.append((f"  the host first runs {setup.name}_setup", kernel.span))
        bodies.insert(0, replace(setup, name=f"{setup.name}_setup"))
    for function in callees_first(*bodies):
        lines += [("", None), *_Printer().function(function)]
    return [(text, kernel.span if span and span.is_nowhere else span) for text, span in lines]


def print_function(function: Function) -> str:
    return "\n".join(text for text, _ in _Printer().function(function))


def _declaration(buffer: Buffer) -> str:
    element = f"atomic {buffer.element}" if buffer.atomic else buffer.element
    shape = ", ".join(map(_leaf, buffer.shape)) or ":"
    return f"{buffer.space} {buffer.name}: {element}[{shape}]"


def _leaf(leaf: Inst) -> str:
    return f"{leaf.attr}:{leaf.type}" if leaf.is_constant else f"${leaf.attr.name}"


class _Printer:
    """Prints one function, and numbers the values that have no name."""

    def __init__(self) -> None:
        self._lines: list[Line] = []
        self._names: dict[Inst | Var, str] = {}
        self._uses_of_name: dict[str, int] = {}

    def function(self, function: Function) -> list[Line]:
        params = ", ".join(f"{self._name(p)}: {p.type}" for p in function.params)
        result = "" if function.result == VOID else f" -> {function.result}"
        self._lines.append((f"def {function.name}({params}){result}:", function.span))
        self._block(function.body, "  ", function.span)
        return self._lines

    def _name(self, node: Inst | Var) -> str:
        if isinstance(node, Inst) and node.is_leaf:
            return _leaf(node)
        if node not in self._names:
            stem = ("%" if isinstance(node, Inst) else "") + (node.name or "")
            count = self._uses_of_name[stem] = self._uses_of_name.get(stem, -1) + 1
            suffix = str(count) if stem == "%" else f".{count}" if count else ""
            self._names[node] = stem + suffix
        return self._names[node]

    def _block(self, block: Block, indent: str, owner: Span) -> None:
        if not block:
            self._lines.append((f"{indent}pass", owner))
        for inst in block:
            text = self._instruction(inst)
            if inst.type != VOID:
                text = f"{self._name(inst)}: {inst.type} = {text}"
            self._lines.append((indent + text + (":" if inst.regions else ""), inst.span))
            for position, region in enumerate(inst.regions):
                if position and not region:
                    break
                if position:
                    self._lines.append((f"{indent}else:", inst.span))
                self._block(region, indent + "  ", inst.span)

    def _instruction(self, inst: Inst) -> str:
        args, attr = [self._name(arg) for arg in inst.args], inst.attr
        if inst.op == "for":
            return f"for {self._name(attr)} in range({', '.join(args)})"
        if inst.op == "call":
            return f"call {attr.name}({', '.join(args)})"
        if isinstance(attr, Access) and inst.op != "clear":
            rank = attr.buffer.rank
            indices = [
                f"checked {index}" if axis in attr.checked else index
                for axis, index in enumerate(args[:rank])
            ]
            args[:rank] = [f"{attr.buffer.name}[{', '.join(indices)}]"]
        elif isinstance(attr, Access):
            args.append(attr.buffer.name)
        elif isinstance(attr, Var):
            args.insert(0, self._name(attr))
        elif isinstance(attr, Site):
            args.insert(0, repr(attr.message or "{}".join(attr.pieces)))
        elif inst.op == "bind":
            args.insert(0, f"${attr.name}")
        elif inst.op == "extract":
            args.append(str(attr))
        return f"{inst.op} {', '.join(args)}".rstrip()
