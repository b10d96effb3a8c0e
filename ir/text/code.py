"""Reads the instructions of one function, exactly as they are written."""

from dataclasses import dataclass, replace
from typing import Any

from lark import Token

from lanewise.base.errors import Code, counted, suggestion
from lanewise.ir import verifier
from lanewise.ir.inference import Operand, as_value, infer
from lanewise.ir.nodes import Access, Argument, Block, Buffer, Function, Inst, Site, Var, parameter
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.text import spelling
from lanewise.ir.text.terms import Node, Scope, Terms
from lanewise.ir.types import I32, INT, IR_SCALARS, VOID, Scalar, Type

_INSTRUCTIONS = [name for name in OPS if name not in ("const", "arg", "param")]


@dataclass(frozen=True, slots=True)
class Declared:
    """What all the code of one kernel or exported function can name."""

    terms: Terms
    leaves: Scope[Inst]
    arrays: Scope[Buffer]
    functions: Scope[Function]


def is_string(node: Node) -> bool:
    return isinstance(node, Token) and node.type == "STRING"


def split_pieces(terms: Terms, operands: list[Node]) -> tuple[tuple[str, ...], list[Node]]:
    """A `print`'s text before, between and after its values, and those values."""
    pieces = [""]
    for operand in operands:
        if is_string(operand):
            pieces[-1] += terms.string(operand)
        else:
            pieces.append("")
    return tuple(pieces), [operand for operand in operands if not is_string(operand)]


def read_wholes(terms: Terms, attributes: Node, parts: tuple[Scalar, ...]) -> tuple[Scalar, ...]:
    """The types that a lowered `print` puts its values together as."""
    words = terms.attributes(attributes, spelling.PRINT_FIELDS)["wholes"].split()
    wholes = tuple(IR_SCALARS[word] for word in words if word in IR_SCALARS)
    if words and tuple(part for whole in wholes for part in whole.items or [whole]) != parts:
        message = "the values of this `print` are not the parts of its `wholes`"
        terms.fail(Code.MALFORMED, message, attributes, "remove the attribute")
    return wholes


class CodeReader:
    """Fills one function's body. Each instruction is verified as it is read."""

    def __init__(self, declared: Declared, function: Function) -> None:
        self._declared, self._terms, self._function = declared, declared.terms, function
        self._values: Scope[Inst] = Scope(self._terms, "value")
        self._variables: Scope[Var] = Scope(self._terms, "variable")

    def read(self, names: list[Node], statements: list[Node]) -> None:
        for name, value in zip(names, self._function.params, strict=True):
            self._values.define(name, value)
        self._function.body = self._block(statements)
        verifier.check_function(self._function)

    def _block(self, statements: list[Node], index: tuple[Node, Inst] | None = None) -> Block:
        block, outer = [], len(self._values.nodes)
        if index:
            self._values.define(*index)
        for node in statements:
            if node.data == "variable":
                name, type_, attributes = node.children
                fields = self._terms.attributes(attributes, spelling.VARIABLE_FIELDS)
                variable = Var(self._terms.hint(name), self._terms.type(type_), **fields)
                self._variables.define(name, variable)
            else:
                block.append(self._statement(node))
        while len(self._values.nodes) > outer:
            self._values.nodes.popitem()
        return block

    def _statement(self, node: Node) -> Inst:
        if node.data == "branch":
            condition, *arms = node.children
            regions = tuple(self._block(arm.children if arm else []) for arm in arms)
            return self._build(node, "if", [condition], regions=regions)
        if node.data == "loop":
            return self._build(node, "loop", [], regions=(self._block(node.children[0].children),))
        if node.data == "serial":
            return self._serial(node)
        if node.data == "call":
            result, name, values = node.children
            callee = self._declared.functions.find(name)
            return self._build(node, "call", values.children, callee, result)
        result, op, operands, attributes = node.children
        if op not in _INSTRUCTIONS:
            fix = suggestion(op, _INSTRUCTIONS) or "docs/ir.md lists them"
            if op in self._declared.functions:
                fix = f"write `call {op}(...)`"
            self._terms.fail(Code.UNKNOWN_NAME, f"`{self._terms.span(op).text}` is no op", op, fix)
        attr, rest = self._attribute(node, str(op), list(operands.children), attributes)
        return self._build(node, str(op), rest, attr, result)

    def _serial(self, node: Node) -> Inst:
        name, written, values, body = node.children
        operands = list(map(self.operand, values.children))
        if len(operands) in (1, 2):
            operands = [*[0] * (len(operands) == 1), *operands, 1]
        typed = (x.type for x in operands[:2] if isinstance(x, Inst))
        type_ = self._terms.type(written) if written else next(typed, I32)
        index = parameter(type_, self._terms.hint(name) or None)
        region = self._block(body.children, (name, index))
        return self._finish(node, "for", operands, index, None, (region,))

    def _attribute(
        self, node: Node, op: str, operands: list[Node], attributes: Node
    ) -> tuple[Any, list[Node]]:
        """Takes the op's attribute out of its operands, and gives it with those that are left."""
        terms, kind = self._terms, OPS[op].signature.attribute
        allowed = spelling.ACCESS_FIELDS if kind is Access else {"shared_only": False}
        allowed = allowed if kind in (Access, bool) else {}
        fields = terms.attributes(attributes, spelling.PRINT_FIELDS if op == "print" else allowed)

        def take(position: int, what: str, *kinds: str) -> Node:
            found = operands.pop(position) if operands else None
            if getattr(found, "data" if kinds[0].islower() else "type", None) not in kinds:
                where = "last" if position else "first"
                terms.fail(Code.MALFORMED, f"`{op}` takes {what} {where}", found or node, "add it")
            return found

        if kind is Access:
            access, indices = self._access(op, take(0, "an array", "element", "name"), fields)
            return access, indices + operands
        if kind is Var:
            return self._variables.find(take(0, "a variable", "name")), operands
        if kind is Argument:
            return self._declared.leaves.find(take(0, "an argument", "LEAF")).attr, operands
        if kind is int:
            what = "a loop's label" if op == "launch" else "an item's position"
            return terms.literal(take(-1, what, "literal")), operands
        if op == "fault":
            return Site(terms.span(node), terms.string(take(0, "a message", "STRING"))), operands
        if op == "print":
            pieces, operands = split_pieces(terms, operands)
            bare = list(map(self.operand, operands))
            types: Any = infer("construct", bare, None, None, self._function)[0]
            site = Site(terms.span(node), types=tuple(types), pieces=pieces)
            return replace(site, wholes=read_wholes(terms, attributes, site.types)), operands
        return (not fields["shared_only"] if kind is bool else None), operands

    def _access(self, op: str, place: Node, fields: dict[str, Any]) -> tuple[Access, list[Node]]:
        name, *indices = place.children if place.data == "element" else [place]
        buffer = self._declared.arrays.find(name)
        wanted = spelling.index_count(op, buffer)
        if len(indices) != wanted:
            message = f"this `{op}` takes {counted(wanted, 'index', 'indices')}, not {len(indices)}"
            self._terms.fail(Code.INDEX, message, place, "give one index for each axis")
        axes = spelling.checkable(op, buffer)
        checked = tuple(axis for axis in axes if indices[axis].data != "unchecked")
        return Access(buffer, checked, **fields), [index.children[0] for index in indices]

    def operand(self, node: Node) -> Operand:
        terms, kind = self._terms, node.type if isinstance(node, Token) else node.data
        if kind in ("VALUE", "LEAF"):
            return self._named_value(node)
        if kind == "literal":
            number: Operand = terms.literal(node)
            return number
        if kind != "typed":
            fix = "write a `%value`, a `$name` or a number; `get` and `load` read the rest"
            terms.fail(Code.MALFORMED, f"`{terms.span(node).text}` is not a value", node, fix)
        type_ = terms.type(node.children[0])
        items = tuple(map(self.operand, node.children[1].children))
        if len(items) == 1 and isinstance(items[0], Inst) and items[0].op == "arg":
            leaf: Inst = items[0].attr.leaf(type_)
            return leaf
        if any(isinstance(item, Inst) for item in items):
            fix = "use `cast` or `construct`"
            terms.fail(Code.MALFORMED, "only numbers can be given a type like this", node, fix)
        value = items[0] if len(items) == 1 and isinstance(type_, Scalar) else items
        return as_value(value, type_, terms.span(node))

    def _named_value(self, token: Token) -> Inst:
        word, leaves = token[1:], self._declared.leaves
        is_value, is_leaf = f"%{word}" in self._values, word in leaves
        if is_value != is_leaf and is_value != (token.type == "VALUE"):
            fix = f"write `{'%' if is_value else '$'}{word}`; `$` marks arguments and constants"
            self._terms.fail(Code.UNKNOWN_NAME, f"there is no `{token}` here", token, fix)
        return (self._values if token.type == "VALUE" else leaves).find(token)

    def _build(
        self,
        node: Node,
        op: str,
        operands: list[Node],
        attr: Any = None,
        result: Node | None = None,
        regions: tuple[Block, ...] = (),
    ) -> Inst:
        return self._finish(node, op, list(map(self.operand, operands)), attr, result, regions)

    def _finish(
        self,
        node: Node,
        op: str,
        operands: list[Operand],
        attr: Any,
        result: Node | None,
        regions: tuple[Block, ...],
    ) -> Inst:
        terms, span = self._terms, self._terms.span(node)
        name, written = result.children if result else (None, None)
        type_: Type | None = terms.type(written) if written else None
        if result is None and OPS[op].has(Trait.ATOMIC):
            type_ = VOID
        inst = verifier.instruction(op, operands, type_, attr, regions, span, self._function)
        if name is not None:
            inst.name = terms.hint(name) or None
            inst.is_int = bool(written) and terms.declared_type(written) is INT
            self._values.define(name, inst)
        return inst
