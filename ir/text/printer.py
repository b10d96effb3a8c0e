"""Writes kernels and functions as text that `ir.parse` reads back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from lanewise.base.source import Span
from lanewise.ir import dims, effects
from lanewise.ir.callgraph import calls_in
from lanewise.ir.dims import Dim
from lanewise.ir.headings import Parameter, is_unnamed
from lanewise.ir.host import implied_keys, is_scratch, scratch_slot
from lanewise.ir.inference import infer
from lanewise.ir.nodes import (
    Access,
    Argument,
    Block,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    Site,
    Space,
    Var,
    heading_of,
    walk,
)
from lanewise.ir.text import spelling
from lanewise.ir.text.spelling import Namespace, literal, quoted, word
from lanewise.ir.text.type_words import TypeWords
from lanewise.ir.types import I32, INT, VOID, Scalar

Line: TypeAlias = tuple[str, Span | None]

_STEP = "  "
_ROW_WIDTH = 96
_BLANK: Line = "", None


def text_of(members: Sequence[Kernel | Function]) -> str:
    return "".join(f"{text}\n" for text, _ in listing(members))


def listing(members: Sequence[Kernel | Function]) -> list[Line]:
    """Each line of the text, with where it came from."""
    exported = [member for member in members if isinstance(member, Function)]
    types = TypeWords()
    headings = (x.heading if isinstance(x, Kernel) else heading_of(x) for x in members)
    for heading in filter(None, headings):
        for type_ in (*(p.type for p in heading.parameters), heading.result):
            types.of(type_, in_heading=True)
    lines: list[Line] = []
    for member in members:
        printer = _Member(exported, types)
        own = printer.kernel(member) if isinstance(member, Kernel) else printer.exported(member)
        lines += [_BLANK, *own]
    return [*((text, None) for text in (spelling.HEADER, *types.lines())), *lines]


def _indented(lines: Iterable[Line]) -> list[Line]:
    return [(text and _STEP + text, span) for text, span in lines]


def _attributes(node: object, defaults: Mapping[str, Any], **more: Any) -> str:
    values = {k: v for k, default in defaults.items() if (v := getattr(node, k)) != default}
    texts = []
    for name, value in (values | more).items():
        if isinstance(value, frozenset):
            text = f"[{', '.join(map(quoted, sorted(value)))}]"
        elif isinstance(value, tuple):
            text = literal(value[0] if len(value) == 1 else value)
        else:
            text = quoted(value) if isinstance(value, str) else literal(value)
        texts.append(name if value is True else f"{name}={text}")
    return f" with {', '.join(texts)}" if texts else ""


def _parameter(p: Parameter, types: TypeWords) -> str:
    words = {name: word(name) for axis in p.shape for name in dims.names(axis)}
    axes = (":" if is_unnamed(a) else dims.show(dims.substitute(a, words)) for a in p.shape)
    return f"{word(p.name)}: {p.annotation(axes, types.of(p.type))}{_default(p)}"


def _default(p: Parameter) -> str:
    return "" if p.default is None else f" = {literal(p.default)}"


def _pieces(site: Site, values: Iterable[str]) -> list[str]:
    """A `print`'s strings and values, in order."""
    between = (quoted(piece) if piece else "" for piece in site.pieces)
    return [x for pair in zip(between, [*values, ""], strict=True) for x in pair if x]


def _wholes(site: Site) -> str:
    return _attributes(site, {}, wholes=" ".join(map(str, site.wholes))) if site.wholes else ""


class _Member:
    """Prints one kernel or exported function, and declares in it all that it uses."""

    def __init__(self, exported: Sequence[Function], types: TypeWords) -> None:
        self._types, self.type = types, types.of
        self._leaves, self._arrays, self._functions = Namespace("$"), Namespace(), Namespace()
        for function in exported:
            self._functions.reserve(function, word(heading_of(function).name))
        self._by_key: dict[str, Argument] = {}
        self._bound: set[Argument] = set()
        self._declared: dict[str, list[Line]] = {"leaves": [], "arrays": []}
        self._span: Span | None = None

    def kernel(self, kernel: Kernel) -> list[Line]:
        heading, setup, self._span = kernel.heading, effects.host_code(kernel), kernel.span
        parameters = heading.parameters if heading else ()
        self._by_key = {argument.key: argument for argument in kernel.arguments}
        self._bound = {i.attr for i in walk(setup.body) if i.op == "bind"} if setup else set()
        for key in implied_keys(parameters).keys() & self._by_key.keys():
            self._leaves.reserve(self._by_key[key], spelling.key_word(key))
        for argument in kernel.arguments:
            self._argument(argument)
        own = {p.name for p in parameters if p.is_array}
        for buffer in (buffer for buffer in kernel.buffers if buffer.slot in own):
            self._arrays.reserve(buffer, word(buffer.slot))
            self._name_fields(buffer)
        for position, buffer in enumerate(kernel.buffers):
            if is_scratch(buffer):
                self.array(buffer, "scratch", scratch_slot(position))
            else:
                self.array(buffer, "array")

        parts = self._callees([*filter(None, [setup]), *(loop.body for loop in kernel.loops)])
        if setup:
            parts.append([("host:", kernel.span), *_Code(self, setup).body()])
        parts += (self._loop(loop, kernel.name) for loop in kernel.loops)
        sites = [(f"site {k}: {self._site(s)}", s.span) for k, s in enumerate(kernel.sites)]
        written = ", ".join(_parameter(p, self._types) for p in parameters)
        head = f"kernel {word(kernel.name)}({written}):"
        inside = self._together(heading.doc if heading else None, sites, parts)
        return [(head, kernel.span), *_indented(inside)]

    def exported(self, function: Function) -> list[Line]:
        heading, code, self._span = heading_of(function), _Code(self, function), function.span
        pairs = zip(function.params, heading.parameters, strict=True)
        inputs = ", ".join(
            f"{code.value(value)}: {self.type(p.type)}{_default(p)}" for value, p in pairs
        )
        result = "" if heading.result == VOID else f" -> {self.type(heading.result)}"
        parts = self._callees([function])
        body = [(text.removeprefix(_STEP), span) for text, span in code.body()]
        inside = self._together(heading.doc, [], [*parts, body])
        return [(f"def {word(heading.name)}({inputs}){result}:", function.span), *_indented(inside)]

    def _together(
        self, doc: str | None, sites: Sequence[Line], parts: list[list[Line]]
    ) -> list[Line]:
        top: list[Line] = [] if doc is None else [(quoted(doc), self._span)]
        top += [*self._declared["leaves"], *self._declared["arrays"], *sites]
        return [line for part in (top, *parts) if part for line in (_BLANK, *part)][1:]

    def _callees(self, roots: list[Function]) -> list[list[Line]]:
        """The functions that `roots` reach, each before its first caller."""
        order: list[Function] = []
        stack: list[tuple[Function | None, Iterator[Inst]]]
        stack = [(None, calls_in(root)) for root in reversed(roots)]
        while stack:
            if call := next(stack[-1][1], None):
                if call.attr not in self._functions.words:
                    self.callee(call.attr)
                    stack.append((call.attr, calls_in(call.attr)))
            elif finished := stack.pop()[0]:
                order.append(finished)
        return list(map(self._function, order))

    def _function(self, function: Function) -> list[Line]:
        code = _Code(self, function)
        result = "" if function.result == VOID else f" -> {self.type(function.result)}"
        attributes = _attributes(function, spelling.FUNCTION_FIELDS)
        head = f"def {self.callee(function)}({code.inputs()}){result}{attributes}:"
        doc = [(_STEP + quoted(function.comment), function.span)] if function.comment else []
        return [(head, function.span), *doc, *code.body()]

    def _loop(self, loop: Loop, kernel_name: str) -> list[Line]:
        body, code = loop.body, _Code(self, loop.body)
        extents = f"{'groups' if loop.cooperative else 'grid'}({self._sizes(loop.extents)})"
        if loop.dispatched:
            head = f"entry {word(body.name)}({code.inputs()}) for {extents}"
        else:
            head = f"for {', '.join(map(code.value, body.params))} in {extents}"
        renamed = {} if loop.dispatched or body.name == kernel_name else {"name": body.name}
        head += _attributes(loop, spelling.LOOP_FIELDS, **renamed)
        return [(f"{head}:", body.span), *code.body()]

    def _site(self, site: Site) -> str:
        if site.access:
            parts = ", ".join([self.array(site.access.buffer), *map(str, site.types)])
            return f"index {parts}{_attributes(site.access, spelling.ACCESS_FIELDS)}"
        if site.pieces:
            return f"print {', '.join(_pieces(site, map(str, site.types)))}".rstrip() + _wholes(
                site
            )
        return f"fault {quoted(site.message)}"

    def callee(self, function: Function) -> str:
        return self._functions.of(function, function.name)

    def leaf(self, leaf: Inst, is_implied: bool = False) -> str:
        """`is_implied` says that a bare number in this place would get the leaf's type."""
        if not leaf.is_constant:
            text = self._argument(leaf.attr)
            return text if leaf.type == leaf.attr.type else f"{leaf.type}({text})"
        text = literal(leaf.attr, leaf.type)
        if leaf.name is not None:
            if leaf not in self._leaves.words:
                line = f"const {self._leaves.of(leaf, leaf.name)}: {self.type(leaf.type)} = {text}"
                self._declared["leaves"].append((line, self._span))
            return self._leaves.of(leaf, leaf.name)
        if isinstance(leaf.type, Scalar):
            return text if is_implied else f"{leaf.type}({text})"
        return self.type(leaf.type) + text

    def _argument(self, argument: Argument) -> str:
        if argument not in self._leaves.words:
            line = f"arg {self._leaves.of(argument, argument.name)}{self._origin(argument)}"
            self._declared["leaves"].append((line, self._span))
        return self._leaves.of(argument, argument.name)

    def _origin(self, argument: Argument) -> str:
        """Where an argument's value comes from."""
        for name, hidden in spelling.HIDDEN.items():
            if argument.key == hidden.key:
                return f" = {name}()"
        if argument.formula is not None:
            return f" = {self._formula(argument.formula)}"
        if rule := argument.reciprocal:
            which = spelling.RECIPROCALS[rule.is_shift]
            return f": {argument.type} = {which}({self._formula(rule.key)}, {rule.bits})"
        if part := argument.part:
            return f": {argument.type} = part({self._formula(part.key)}, {part.position})"
        given = "" if argument in self._bound else _attributes(argument, spelling.ARGUMENT_FIELDS)
        return f": {argument.type}{given}"

    def _formula(self, formula: Dim) -> str:
        words = {key: self._argument(self._by_key[key])[1:] for key in dims.names(formula)}
        return dims.show(dims.substitute(formula, words))

    def _sizes(self, leaves: Sequence[Inst]) -> str:
        texts = (str(x.attr) if x.is_constant else self._argument(x.attr)[1:] for x in leaves)
        return ", ".join(texts)

    def _name_fields(self, whole: Buffer) -> None:
        for field, text in spelling.field_words(whole, self._arrays.words[whole]).items():
            self._arrays.reserve(field, text)

    def array(self, buffer: Buffer, keyword: str = "view", slot: str | None = None) -> str:
        if buffer.field:
            self.array(buffer.field.whole)
        if buffer not in self._arrays.words:
            if buffer.space is not Space.STORAGE:
                keyword = next(k for k, space in spelling.SPACES.items() if space is buffer.space)
            name = self._arrays.of(buffer, buffer.name)
            self._name_fields(buffer)
            shape = buffer.declared_shape if buffer.record else buffer.shape
            head = f"{keyword} {name}: {self.type(buffer.record or buffer.element)}"
            head += f"[{self._sizes(shape)}]"
            usual = spelling.array_fields(keyword, slot or buffer.name)
            tail = _attributes(buffer, usual | {"holds_parts": bool(buffer.record)})
            if field := buffer.field:
                source = self._arrays.words[field.whole.fields[field.position]]
                tail += f"{',' if tail else ' with'} parts_of={spelling.quoted(source)}"
            data = [self.leaf(entry, is_implied=True) for entry in buffer.data]
            count = max(1, _ROW_WIDTH // (2 + max(map(len, data), default=0)))
            rows = [", ".join(data[k : k + count]) for k in range(0, len(data), count)]
            lines = [f"{head} = [", *(f"{_STEP}{row}," for row in rows), f"]{tail}"]
            if len(rows) < 2:
                lines = [f"{head} = [{rows[0]}]{tail}" if rows else head + tail]
            self._declared["arrays"] += ((line, buffer.span) for line in lines)
        return self._arrays.of(buffer, buffer.name)


class _Code:
    """Prints one function's instructions, and numbers the values that have no name."""

    def __init__(self, member: _Member, function: Function) -> None:
        self._member, self._function = member, function
        self._values, self._variables = Namespace("%"), Namespace()
        self._declared: list[Line] = []
        self._used = {arg for inst in walk(function.body) for arg in inst.args}

    def value(self, value: Inst) -> str:
        return self._values.of(value, value.name or None)

    def inputs(self) -> str:
        return ", ".join(
            f"{self.value(p)}: {self._member.type(p.type)}"
            + (f" = {quoted(p.attr)}" if p.attr else "")
            for p in self._function.params
        )

    def body(self) -> list[Line]:
        lines = list(self._block(self._function.body, _STEP, self._function.span))
        return self._declared + lines

    def _variable(self, variable: Var, span: Span) -> str:
        if variable not in self._variables.words:
            name, type_ = self._variables.of(variable, variable.name), variable.type
            line = f"{_STEP}var {name}: {self._member.type(type_)}"
            self._declared.append((line + _attributes(variable, spelling.VARIABLE_FIELDS), span))
        return self._variables.of(variable, variable.name)

    def _block(self, block: Block, indent: str, owner: Span) -> Iterator[Line]:
        if not block:
            yield f"{indent}pass", owner
        for inst in block:
            text = self._instruction(inst)
            if inst.type != VOID or inst in self._used:
                type_ = INT if inst.is_int and inst.type is I32 else inst.type
                text = f"{self.value(inst)}: {self._member.type(type_)} = {text}"
            yield indent + text + (":" if inst.regions else ""), inst.span
            for position, region in enumerate(inst.regions):
                if position and not region:
                    break
                if position:
                    yield f"{indent}else:", inst.span
                yield from self._block(region, indent + _STEP, inst.span)

    def _operands(self, inst: Inst) -> list[str]:
        bare = [x.attr if x.is_constant and x.name is None else x for x in inst.args]
        implied = [x.type for x in inst.args]
        if any(not isinstance(x, Inst) for x in bare):
            # A printed value's type is its own, whatever the site says.
            op, attr = ("construct", None) if inst.op == "print" else (inst.op, inst.attr)
            result = None if inst.op == "print" else inst.type
            implied, _ = infer(op, bare, result, attr, self._function)
        return [
            self._member.leaf(x, x.type == type_) if x.is_leaf else self.value(x)
            for x, type_ in zip(inst.args, implied, strict=True)
        ]

    def _instruction(self, inst: Inst) -> str:
        args, attr, tail = self._operands(inst), inst.attr, ""
        if inst.op == "for":
            index = self.value(attr) + ("" if attr.type is I32 else f": {attr.type}")
            return f"for {index} in range({', '.join(args)})"
        if inst.op == "call":
            return f"call {self._member.callee(attr)}({', '.join(args)})"
        if isinstance(attr, Access):
            count, place = (
                spelling.index_count(inst.op, attr.buffer),
                self._member.array(attr.buffer),
            )
            unchecked = set(spelling.checkable(inst.op, attr.buffer)).difference(attr.checked)
            indices = [
                f"unchecked {x}" if k in unchecked else x for k, x in enumerate(args[:count])
            ]
            args[:count] = [f"{place}[{', '.join(indices)}]" if count else place]
            tail = _attributes(attr, spelling.ACCESS_FIELDS)
        elif isinstance(attr, Var):
            args.insert(0, self._variable(attr, inst.span))
        elif isinstance(attr, Site):
            args = _pieces(attr, args) if inst.op == "print" else [quoted(attr.message)]
            tail = _wholes(attr)
        elif inst.op == "bind":
            args.insert(0, self._member.leaf(attr.leaf()))
        elif inst.op in ("extract", "launch"):
            args.append(str(attr))
        elif inst.op == "barrier" and not attr:
            tail = " with shared_only"
        return f"{inst.op} {', '.join(args)}".rstrip() + tail
