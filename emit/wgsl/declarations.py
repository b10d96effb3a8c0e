"""The module-level part of a shader: its arguments, arrays, constants and structs."""

from lanewise.base.source import NOWHERE, Span
from lanewise.emit.resources import Resources
from lanewise.emit.shader import PARAMS_BINDING
from lanewise.emit.wgsl import spelling
from lanewise.emit.wgsl.names import Names, members_of
from lanewise.emit.wgsl.spelling import Expression
from lanewise.ir.nodes import Argument, Buffer, Function, Inst, Space, constant
from lanewise.ir.types import BOOL, U32, Fixed, Matrix, Scalar, Struct, Tuple, Type, Vector


class Declarations:
    """Names all that stands at the top level of a shader, and writes it out."""

    def __init__(self, functions: list[Function], entries: list[Function]) -> None:
        self.resources = resources = Resources(functions)
        self.buffers, self.bindings = resources.buffers, resources.bindings
        self.constants = [leaf for leaf in resources.leaves if leaf.is_constant and leaf.name]

        # Arrays and entry points are named first, so that they are the likeliest to keep the user's
        # names.
        self._names = Names()
        self.names: dict[Buffer | Function | Inst, str] = {}
        by_claim = sorted(functions, key=lambda f: (f not in entries, f.from_prelude))
        nodes: list[Buffer | Function | Inst] = [*self.buffers, *by_claim, *self.constants]
        for node in nodes:
            self.names[node] = self._fresh(node)
        self.params = self._names.fresh("params")
        self._structs: dict[Tuple, str] = {}
        self._struct_lines: list[str] = []

        fields = Names()
        self.fields: dict[Argument, tuple[str, Type]] = {
            argument: (fields.fresh(argument.name), type_)
            for argument, type_ in resources.params.items()
        }

    def _fresh(self, node: Buffer | Function | Inst) -> str:
        return self._names.fresh(node.name or "")

    def _fresh_struct(self, type_: Tuple) -> str:
        if isinstance(type_, Struct):
            return self._names.fresh(type_.name)
        return self._names.fresh({2: "Pair", 3: "Triple"}.get(len(type_.items), "Tuple"))

    def type(self, type_: Type) -> str:
        if isinstance(type_, Scalar):
            return type_.name
        if isinstance(type_, Vector):
            return f"vec{type_.size}<{type_.element}>"
        if isinstance(type_, Fixed | Matrix):
            return f"array<{self.type(type_.items[0])}, {len(type_.items)}>"
        if type_ not in self._structs:
            pairs = zip(members_of(type_), map(self.type, type_.items), strict=True)
            members = ", ".join(f"{member}: {item}" for member, item in pairs)
            name = self._structs[type_] = self._fresh_struct(type_)
            self._struct_lines.append(f"struct {name} {{ {members} }}")
        return self._structs[type_]

    def struct_names(self) -> list[str]:
        return list(self._structs.values())

    def leaf(self, leaf: Inst, suffixed: bool = False) -> Expression:
        if leaf.is_constant:
            return (
                Expression(self.names[leaf]) if leaf in self.names else self._value(leaf, suffixed)
            )
        field = Expression(f"{self.params}.{self.fields[leaf.attr][0]}")
        if leaf.type is BOOL:
            return spelling.binary("!=", field, Expression("0u"), exact=True)
        return field

    def _value(self, leaf: Inst, suffixed: bool) -> Expression:
        type_ = leaf.type
        if isinstance(type_, Scalar):
            return spelling.literal(type_, leaf.attr, suffixed)
        parts = [
            self._value(constant(*part), True) for part in zip(type_.items, leaf.attr, strict=True)
        ]
        if isinstance(type_, Tuple):
            return spelling.call(self.type(type_), parts)
        return spelling.call(f"vec{type_.size}", parts[:1] if len(set(parts)) == 1 else parts)

    def array_type(self, buffer: Buffer) -> str:
        element = self.type(buffer.element)
        element = f"atomic<{element}>" if buffer.atomic else element
        return f"array<{element}, {buffer.fixed_size}>" if buffer.shape else f"array<{element}>"

    def paragraphs(self, immediate: bool) -> list[list[tuple[str, Span]]]:
        """Gives the top-level lines. Call it after writing the functions, which may add structs."""
        params, variables = [], []
        if self.fields:
            struct = self._names.fresh("Params")
            members = [
                f"    {name}: {self.type(U32 if type_ is BOOL else type_)},"
                for name, type_ in self.fields.values()
            ]
            params = [f"struct {struct} {{", *members, "}"]
            uniform = f"@group(0) @binding({PARAMS_BINDING}) var<uniform>"
            variables = [f"{'var<immediate>' if immediate else uniform} {self.params}: {struct};"]
        by_binding = sorted(self.buffers, key=lambda b: (b.space is not Space.STORAGE,))
        arrays = [(self._buffer(buffer), buffer.span) for buffer in by_binding]
        constants = [
            (f"const {self.names[c]} = {self._value(c, True).text};", NOWHERE)
            for c in self.constants
        ]
        fields, structs, uniforms = (
            [(line, NOWHERE) for line in part] for part in (params, self._struct_lines, variables)
        )
        return [part for part in (fields, structs, uniforms + arrays, constants) if part]

    def _buffer(self, buffer: Buffer) -> str:
        name, type_ = self.names[buffer], self.array_type(buffer)
        if buffer.space is Space.CONSTANT:
            entries = ", ".join(self._value(entry, False).text for entry in buffer.data)
            return f"const {name} = {type_}({entries});"
        if buffer.space is Space.STORAGE:
            mode = "read_write" if buffer.writable else "read"
            binding = self.bindings[buffer.slot]
            return f"@group(0) @binding({binding}) var<storage, {mode}> {name}: {type_};"
        return f"var<{'workgroup' if buffer.space is Space.SHARED else 'private'}> {name}: {type_};"
