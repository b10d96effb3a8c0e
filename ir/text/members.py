"""Reads the kernels and functions of a module, with what each declares."""

from dataclasses import replace
from typing import Any

from lanewise.base.errors import Code
from lanewise.base.source import Source
from lanewise.ir import records, verifier
from lanewise.ir.builder import Builder
from lanewise.ir.dims import Dim
from lanewise.ir.headings import Heading, Kind, Parameter, unnamed_axis
from lanewise.ir.host import Host, implied_keys, is_scratch, scratch_slot
from lanewise.ir.inference import as_value
from lanewise.ir.nodes import (
    Access,
    Argument,
    Buffer,
    Field,
    Function,
    Inst,
    Kernel,
    Loop,
    Site,
    Space,
    constant,
    parameter,
)
from lanewise.ir.parts import Part
from lanewise.ir.reciprocals import Reciprocal
from lanewise.ir.text import spelling, syntax
from lanewise.ir.text.code import CodeReader, Declared, is_string, read_wholes, split_pieces
from lanewise.ir.text.terms import Node, Scope, Terms, parts_of, word_of
from lanewise.ir.types import I32, IR_SCALARS, VOID, Scalar, Struct, Type, stored

_KINDS = {"Out": Kind.OUT, "InOut": Kind.INOUT}
_DECLARATIONS = ("constant", "array", "function")


def read(source: Source) -> list[Kernel | Function]:
    terms, nodes = Terms(source), syntax.parse_module(source).children
    for node in parts_of(nodes, "struct"):
        terms.structs.define(node.children[0], _struct(terms, node))
    exported: Scope[Function] = Scope(terms, "function")
    for node in parts_of(nodes, "function"):
        exported.define(node.children[0], _function(terms, node, is_exported=True))
    members = [_Member(terms, exported).read(x) for x in parts_of(nodes, "kernel", "function")]
    for member in members:
        verifier.verify(member)
    verifier.check_names(members)
    return members


def _struct(terms: Terms, node: Node) -> Struct:
    name, *lines = node.children
    types: dict[str, Type] = {}
    defaults = {}
    for field, written, default in (line.children for line in lines):
        own = terms.hint(field)
        if own in types or not own.isidentifier():
            message = "each field needs an identifier of its own"
            terms.fail(Code.REDEFINED, message, field, "rename it")
        types[own] = terms.declared_type(written)
        if default is not None:
            defaults[own] = _default(terms, default, types[own])
    if name in (*IR_SCALARS, "int", "None") or not terms.hint(name).isidentifier():
        terms.fail(Code.REDEFINED, "a struct cannot have this name", name, "rename it")
    made = Struct(tuple(types.values()), terms.hint(name), tuple(types), defaults)
    return terms.limited(made, name)


def _function(terms: Terms, node: Node, is_exported: bool = False) -> Function:
    """A function with no body yet, so that calls can come before it."""
    name, inputs, result, attributes, body = node.children
    fields = terms.attributes(attributes, {} if is_exported else spelling.FUNCTION_FIELDS)
    declared = terms.declared_type(result) if result else VOID
    params = _inputs(terms, inputs, is_exported)
    function = Function(terms.hint(name), params, stored(declared), span=terms.span(node), **fields)
    doc = _doc(terms, body.children[0])
    if not is_exported:
        return replace(function, comment=doc or "")
    parameters = []
    for each in inputs.children:
        type_, span = terms.declared_type(each.children[1]), terms.span(each.children[0])
        default = _default(terms, each.children[2], type_)
        parameters.append(
            Parameter(terms.hint(each.children[0]), Kind.SCALAR, type_, span, default=default)
        )
    return replace(function, heading=Heading(function.name, tuple(parameters), declared, doc))


def _inputs(terms: Terms, node: Node, has_defaults: bool = False) -> tuple[Inst, ...]:
    params = []
    for name, type_, given in (each.children for each in node.children):
        if given is not None and is_string(given) == has_defaults:
            message = "only an exported function has defaults, and only the others built-in inputs"
            terms.fail(Code.MISPLACED, message, given, "remove it")
        builtin = terms.string(given) if is_string(given) else None
        params.append(parameter(terms.type(type_), terms.hint(name) or None, builtin))
    return tuple(params)


def _doc(terms: Terms, node: Node | None) -> str | None:
    return node and terms.string(node.children[0])


def _default(terms: Terms, node: Node | None, type_: Type) -> Any:
    if node is None:
        return None
    value = terms.literal(node)
    as_value(value, stored(type_), terms.span(node))
    return value


class _Member:
    """Reads one kernel or exported function."""

    def __init__(self, terms: Terms, exported: Scope[Function]) -> None:
        self._terms, self._exported = terms, exported
        self._leaves: Scope[Inst] = Scope(terms, "argument or constant")
        self._arrays: Scope[Buffer] = Scope(terms, "array")
        self._functions = Scope(terms, "function", exported.nodes)
        self._declared = Declared(terms, self._leaves, self._arrays, self._functions)
        self._host = Host(Builder([]))

    def read(self, node: Node) -> Kernel | Function:
        if node.data == "kernel":
            return self._kernel(node)
        function = self._exported.find(node.children[0])
        self._constants(node.children[-1].children)
        self._declare(node.children[-1].children, in_kernel=False)
        self._fill(function, node, is_exported=True)
        return function

    def _kernel(self, node: Node) -> Kernel:
        terms, host = self._terms, self._host
        name, written, doc, *parts = node.children
        parameters = tuple(map(self._parameter, written.children))
        heading = Heading(terms.hint(name), parameters, doc=_doc(terms, doc))
        verifier.check_heading(heading, terms.span(name))
        for key, type_ in implied_keys(parameters).items():
            leaf = host.argument(key, key, type_ or I32, is_size=type_ is None)
            self._leaves.nodes[spelling.key_word(key)] = leaf
        self._constants(parts)
        for part in parts_of(parts, "argument"):
            self._leaves.define(part.children[0], self._argument(part))
        for p in filter(lambda p: p.is_array, parameters):
            self._arrays.nodes[spelling.word(p.name)] = array = host.array(p)
            self._name_fields(array, spelling.word(p.name))
        self._declare(parts, in_kernel=True)

        setup = None
        for part in parts_of(parts, "host"):
            if setup:
                terms.fail(Code.REDEFINED, "a kernel has one `host` block", part, "merge them")
            setup = Function(heading.name, (), span=terms.span(part))
            CodeReader(self._declared, setup).read([], part.children[0].children)
        loops = tuple(self._loop(x, heading.name) for x in parts_of(parts, "parallel", "entry"))
        sites = tuple(map(self._site, parts_of(parts, "site")))
        arguments, buffers = tuple(host.arguments), tuple(host.buffers)
        kernel = Kernel(heading.name, terms.span(node), arguments, buffers, loops, setup, sites)
        # A kernel that the compiler wrote has no parameters, and declares its arrays instead.
        is_generated = not parameters and not all(map(is_scratch, buffers))
        return kernel if is_generated else replace(kernel, heading=heading)

    def _parameter(self, node: Node) -> Parameter:
        terms, (name, annotation, default) = self._terms, node.children
        *wrapper, written, shape = annotation.children
        own, type_, span = terms.hint(name), terms.declared_type(written), terms.span(name)
        if shape is None:
            return Parameter(own, Kind.SCALAR, type_, span, default=_default(terms, default, type_))
        if default or not shape.children:
            message = "an array has at least one axis, and no default"
            terms.fail(Code.ANNOTATION, message, node, "write it like `x: f32[n]`")
        axes = tuple(
            unnamed_axis(own, k) if axis.data == "whole" else terms.size(axis, self._dimension)
            for k, axis in enumerate(shape.children)
        )
        word = word_of(wrapper[0]) if wrapper else ""
        return Parameter(
            own, _KINDS.get(word, Kind.IN), type_, span, axes, None, word == "ReadOnce"
        )

    def _dimension(self, name: Node) -> str:
        own = self._terms.hint(name)
        if not own.isidentifier() or spelling.word(own) != word_of(name):
            message = "the name of a dimension must be an identifier"
            self._terms.fail(Code.ANNOTATION, message, name, "rename it, or write `:`")
        return own

    def _term(self, name: Node) -> Dim:
        """What a name stands for in a formula."""
        leaf = self._leaves.find(name)
        if not isinstance(leaf.type, Scalar) or not leaf.type.is_integer:
            message = f"a size needs an integer, and this is {leaf.type}"
            self._terms.fail(Code.ANNOTATION, message, name, "cast it in the `host` block")
        if leaf.is_constant:
            return int(leaf.attr)
        found: Dim = leaf.attr.key if leaf.attr.formula is None else leaf.attr.formula
        return found

    def _size(self, node: Node, name: str, is_size: bool) -> Inst:
        return self._host.size(self._terms.size(node, self._term), name, is_size)

    def _argument(self, node: Node) -> Inst:
        terms, host = self._terms, self._host
        name, written, formula, attributes = node.children
        own, key = terms.hint(name), f"<{len(host.arguments)}>"
        type_ = terms.type(written) if written else I32
        fields = terms.attributes(attributes, {} if formula else spelling.ARGUMENT_FIELDS)
        applied: list[Node] = formula.children if formula and formula.data == "applied" else [""]
        function = applied[0] and word_of(applied[0])
        if function in spelling.HIDDEN and len(applied) == 1:
            return spelling.HIDDEN[function].leaf()
        if not isinstance(type_, Scalar):
            terms.fail(Code.ANNOTATION, "an argument is a scalar", written, "declare one for each")
        if function in spelling.RECIPROCALS and len(applied) == 3 and applied[1].data == "name":
            divisor, bits = self._leaves.find(applied[1]), terms.size(applied[2], self._term)
            is_whole = divisor.op == "arg" and divisor.attr.type.kind in "bui"
            if is_whole and isinstance(bits, int) and bits in (32, 64):
                rule = Reciprocal(divisor.attr.key, bits, function == "shift")
                return Argument(f"<{word_of(name)}>", own, type_, reciprocal=rule).leaf()
        if function == "part" and len(applied) == 3 and applied[1].data == "name":
            whole, position = self._leaves.find(applied[1]), terms.size(applied[2], self._term)
            if whole.op == "arg" and dict(enumerate(whole.type.items)).get(position) is type_:  # type: ignore[arg-type]
                part = Part(whole.attr.key, whole.scalar, int(position))  # type: ignore[arg-type]
                return Argument(f"<{word_of(name)}>", own, type_, part=part).leaf()
        if formula is None:
            return host.argument(fields["key"] or key, own, type_, fields["is_size"])
        size = terms.size(formula, self._term)
        if isinstance(size, int) or type_ is not I32:
            message = "a formula gives an i32, from at least one name"
            terms.fail(Code.ANNOTATION, message, node, "for a number, write `const $name: i32 = 4`")
        return host.formula(size, own)

    def _constants(self, parts: list[Node]) -> None:
        terms = self._terms
        for part in parts_of(parts, "constant"):
            name, type_, value = part.children
            made = as_value(terms.literal(value), terms.type(type_), terms.span(value))
            self._leaves.define(name, constant(made.type, made.attr, terms.hint(name)))

    def _declare(self, parts: list[Node], in_kernel: bool) -> None:
        terms = self._terms
        for part in parts_of(parts, "array"):
            if spelling.SPACES[word_of(part.children[0])] is Space.STORAGE and not in_kernel:
                message = "only a kernel has arrays in storage"
                terms.fail(Code.MISPLACED, message, part, "move this function into the kernel")
            array = self._arrays.define(part.children[1], self._array(part))
            self._name_fields(array, word_of(part.children[1]))
        nodes = list(parts_of(parts, "function"))
        made_first = [self._functions.define(x.children[0], _function(terms, x)) for x in nodes]
        for function, node in zip(made_first, nodes, strict=True):
            self._fill(function, node)

    def _name_fields(self, array: Buffer, word: str) -> None:
        self._arrays.nodes |= {text: x for x, text in spelling.field_words(array, word).items()}

    def _fill(self, function: Function, node: Node, is_exported: bool = False) -> None:
        _, *parts = node.children[-1].children
        for part in () if is_exported else parts_of(parts, *_DECLARATIONS):
            message = "only a kernel or an exported function can declare this"
            self._terms.fail(Code.MISPLACED, message, part, "move it out of this function")
        names = [each.children[0] for each in node.children[1].children]
        statements = [part for part in parts if part.data not in _DECLARATIONS]
        CodeReader(self._declared, function).read(names, statements)

    def _array(self, node: Node) -> Buffer:
        terms, (space, name, written, shape, values, attributes) = self._terms, node.children
        keyword, own, element = str(word_of(space)), terms.hint(name), terms.type(written)
        slot = scratch_slot(len(self._host.buffers)) if keyword == "scratch" else own
        more = spelling.VIEW_FIELDS if keyword == "view" else {}
        fields = terms.attributes(attributes, spelling.array_fields(keyword, slot) | more)
        fields.setdefault("slot", slot)
        if source := fields.pop("parts_of", ""):
            fields["field"] = self._parts_of(source, attributes)
        sizes = tuple(self._size(axis, f"{own}_size", is_size=True) for axis in shape.children)
        reader, data = CodeReader(self._declared, Function("", ())), []
        for entry in values.children if values else ():
            data.append(as_value(reader.operand(entry), element, terms.span(entry)))
        where, span = spelling.SPACES[keyword], terms.span(node)
        buffer = Buffer(own, element, sizes, where, data=tuple(data), span=span, **fields)
        if isinstance(element, Struct) and verifier.can_be_on_host(element, in_array=True):
            words = records.new_buffer(own, element, sizes, where, buffer.writable, span)
            buffer.element, buffer.shape = words.element, words.shape
            buffer.record, buffer.holds_parts = element, True
            records.fields_of(buffer)
        verifier.check_array(buffer)
        if keyword in ("scratch", "array"):
            self._host.buffers.append(buffer)
        return buffer

    def _parts_of(self, word: str, where: Node) -> Field:
        """Where the parts lie of a field that holds complex numbers or wide integers."""
        array = self._arrays.nodes.get(word)
        element = array.element if array else None
        if not (array and array.field and isinstance(element, Scalar) and element.parts):
            message = "`parts_of` takes a field of complex numbers or wide integers"
            self._terms.fail(Code.MALFORMED, message, where, 'name one, as in "ps.key"')
        return array.field.in_parts(element)

    def _loop(self, node: Node, kernel_name: str) -> Loop:
        terms, is_entry = self._terms, node.data == "entry"
        *names, extents, attributes, block = node.children
        lanes, *sizes = extents.children
        renamed = {} if is_entry else {"name": kernel_name}
        fields = terms.attributes(attributes, spelling.LOOP_FIELDS | renamed)
        if is_entry:
            name, params = terms.hint(names[0]), _inputs(terms, names[1])
            names = [each.children[0] for each in names[1].children]
        else:
            name = fields.pop("name")
            params = tuple(parameter(I32, terms.hint(index) or None) for index in names)
        leaves = tuple(self._size(size, "extent", is_size=False) for size in sizes)
        body = Function(name, params, span=terms.span(node))
        CodeReader(self._declared, body).read(names, block.children)
        return Loop(body, leaves, word_of(lanes) == "groups", dispatched=is_entry, **fields)

    def _site(self, node: Node) -> Site:
        terms, (_, kind, operands, attributes) = self._terms, node.children
        allowed: Any = {"index": spelling.ACCESS_FIELDS, "print": spelling.PRINT_FIELDS}
        fields = terms.attributes(attributes, allowed.get(kind, {}))
        pieces, names = split_pieces(terms, operands.children)
        words = [word_of(name) for name in parts_of(names, "name")]
        types = tuple(IR_SCALARS[word] for word in words[kind == "index" :] if word in IR_SCALARS)
        if len(types) + (kind == "index") == len(names):
            if kind == "fault" and not names:
                return Site(terms.span(node), pieces[0])
            if kind == "print":
                wholes = read_wholes(terms, attributes, types)
                return Site(terms.span(node), types=types, pieces=pieces, wholes=wholes)
            if kind == "index" and words:
                access = Access(self._arrays.find(words[0]), **fields)
                return Site(terms.span(node), access=access, types=types)
        fix = 'write `fault "text"`, `print "text", u32` or `index x, i32`'
        terms.fail(Code.MALFORMED, "this is not a site", node, fix)
