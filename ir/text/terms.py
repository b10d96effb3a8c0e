"""Reads the small parts of the IR's text: names, types, numbers, sizes and attributes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from math import prod
from typing import Any, Generic, NoReturn, TypeVar

from lark import Token

from lanewise.base import limits
from lanewise.base.errors import Code, error, suggestion
from lanewise.base.parsing import bounds
from lanewise.base.source import Source, Span
from lanewise.ir import dims
from lanewise.ir.dims import Dim
from lanewise.ir.inference import fits
from lanewise.ir.text import spelling
from lanewise.ir.types import (
    F64,
    INT,
    IR_SCALARS,
    MAX_SIZE,
    VOID,
    Fixed,
    Scalar,
    Struct,
    Tuple,
    Type,
    Vector,
    matrix,
    require_package,
    stored,
)
from lanewise.ir.verifier import check_size_of

_OPERATIONS = {symbol: op for op, symbol in dims.SYMBOLS.items()}
_MOST_TERMS = 1000
_ON_THE_HOST = "compute it in the `host` block"
_WORDS = {"True": True, "False": False}

Node = Any
"""A tree or a token, as lark gives them."""
T = TypeVar("T")
W = TypeVar("W", bound=Tuple)


class Terms:
    """Turns the nodes of one source's tree into values, or into errors that point at them."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.structs: Scope[Struct] = Scope(self, "struct")

    def span(self, node: Node) -> Span:
        if isinstance(node, Token):
            return Span(self._source, *bounds(node))
        return Span(self._source, node.meta.start_pos, node.meta.end_pos)

    def fail(self, code: Code, message: str, node: Node, fix: str) -> NoReturn:
        raise error(code, message, self.span(node), fix)

    def string(self, token: Token, decode: Callable[[str], str] = spelling.unquoted) -> str:
        try:
            return decode(token)
        except ValueError:
            fix = "use JSON's escapes, such as `\\n`, `\\\\` and `\\u00e9`"
            self.fail(Code.SYNTAX, "this has an escape that means nothing", token, fix)

    def hint(self, node: Node) -> str:
        """The name that a definition gives its node. `%3` gives none."""
        token = word_of(node)
        if token[0] == "%" and token[1].isdecimal():
            return ""
        return self.string(token, lambda text: spelling.hint(text.lstrip("%$")))

    def declared_type(self, node: Node) -> Type:
        """A type in a heading, where `int` is not yet i32."""
        if node.data == "tuple_type":
            return self.limited(Tuple(tuple(map(self.declared_type, node.children))), node)
        if node.data in ("fixed_type", "matrix_type"):
            return self._with_axes(node)
        name = node.children[-1]
        if node.data == "type" and name in self.structs:
            return self.structs.find(name)
        if node.data == "type" and name == "None":
            return VOID
        known: dict[str, Scalar] = {**IR_SCALARS, "int": INT}
        if name not in known:
            fix = suggestion(name, known) or f"the scalar types are {', '.join(known)}"
            self.fail(Code.ANNOTATION, f"`{self.span(name).text}` is not a type", name, fix)
        require_package(known[name], self.span(name))
        if node.data == "vector_type":
            return Vector(known[name], int(word_of(node.children[0])[-1]))
        return known[name]

    def _with_axes(self, node: Node) -> Type:
        element = self.declared_type(node.children[0])
        sizes = [int(x) if x.isdecimal() and len(x) < 9 else 0 for x in node.children[1:]]
        if not 0 < prod(sizes) <= limits.TUPLE_ITEMS or element == VOID:
            message = f"this takes a type, and from 1 to {limits.TUPLE_ITEMS} values of it"
            self.fail(Code.ANNOTATION, message, node, "write it like `fixed[f32, 4]`")
        if node.data == "fixed_type":
            return self.limited(Fixed((element,) * sizes[0]), node)
        if not isinstance(element, Scalar):
            fix = "write it like `mat[f32, 3, 3]`"
            self.fail(Code.ANNOTATION, "a matrix holds scalars", node, fix)
        return self.limited(matrix(element, *sizes), node)

    def limited(self, type_: W, node: Node) -> W:
        """A few short lines could describe an enormous type."""
        check_size_of(type_, self.span(node))
        return type_

    def type(self, node: Node) -> Type:
        return stored(self.declared_type(node))

    def literal(self, node: Node) -> Any:
        if node.data != "literal":
            return self._number(node)
        is_number = len(node.children) == 1 and self._source.text[node.meta.start_pos] != "("
        items = tuple(map(self.literal, node.children))
        return items[0] if is_number else items

    def _number(self, node: Node) -> Any:
        if getattr(node.children[0], "data", None) == "complex":
            parts = list(map(self._number, node.children[0].children))
            if not all(fits(part, F64) for part in parts):
                fix = "write it like `<1.0, -2.5>`"
                self.fail(Code.SYNTAX, "a complex number has two real parts", node, fix)
            return complex(*parts)
        text = "".join(node.children)
        if text in _WORDS:
            return _WORDS[text]
        with suppress(ValueError):
            if len(text) < limits.CONSTANT_BITS // 4:
                is_whole = text.lstrip("-").replace("_", "").isdecimal() or "x" in text.lower()
                number = int(text, 0) if is_whole else float(text)
                if abs(number) != float("inf") or text.endswith("inf"):
                    return number
        fix = "write it like `12`, `0xff` or `1.5e-3`"
        self.fail(Code.SYNTAX, f"`{self.span(node).text}` is not a number", node, fix)

    def size(self, node: Node, key_of: Callable[[Node], Dim]) -> Dim:
        """A dimension expression, in which `key_of` looks up the names."""

        def build(part: Node, depth: int) -> Dim:
            if depth > limits.NESTING:
                message = f"this size is nested more than {limits.NESTING} deep"
                self.fail(Code.LIMIT, message, node, _ON_THE_HOST)
            if part.data == "name":
                return key_of(part)
            if part.data == "integer":
                number = self._number(part)
                if not isinstance(number, int) or number.bit_length() > 64:
                    self.fail(Code.ANNOTATION, "a size has integers of 64 bits", part, "change it")
                return number
            if part.data == "binary":
                left, symbol, right = part.children
                return _OPERATIONS[symbol], build(left, depth + 1), build(right, depth + 1)
            op = word_of(part.children[0]) if part.data == "applied" else None
            if op not in ("cdiv", "min", "max") or len(part.children) != 3:
                fix = "use names, integers, `+ - * // % << >> **`, `cdiv`, `min` and `max`"
                self.fail(Code.ANNOTATION, "this is not a size", part, fix)
            return str(op), build(part.children[1], depth + 1), build(part.children[2], depth + 1)

        size = build(node, 0)
        # A name may stand for a formula, so a few short lines could describe an enormous one.
        parts = [(size, 0)]
        for part, depth in parts:
            parts += ((side, depth + 1) for side in part[1:]) if isinstance(part, tuple) else ()
            if len(parts) > _MOST_TERMS or depth > limits.NESTING:
                self.fail(Code.LIMIT, "this size has too many terms", node, _ON_THE_HOST)
        size = dims.substitute(size, {})
        if isinstance(size, int) and abs(size) > MAX_SIZE:
            self.fail(Code.LIMIT, f"a size is at most {MAX_SIZE:,}", node, "use a smaller one")
        return size

    def attributes(self, node: Node, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """`defaults`, with what follows `with` in place of some."""
        found = dict(defaults)
        for attribute in node.children:
            name, given = word_of(attribute.children[0]), attribute.children[1]
            if name not in defaults:
                listed = f"this takes {', '.join(defaults) or 'none'}"
                message = f"`{self.span(name).text}` is not an attribute here"
                self.fail(Code.UNKNOWN_NAME, message, name, suggestion(name, defaults) or listed)
            value, kind = self._attribute(given), type(defaults[name])
            value = (value,) if kind is tuple and type(value) is int else value
            numbers = value if kind is tuple else [value] * (kind is int)
            if type(value) is not kind or not all(map(_is_count, numbers)):
                message = f"`{name}` takes {_KINDS[kind]}"
                self.fail(Code.ANNOTATION, message, attribute, "change its value")
            found[str(name)] = value
        return found

    def _attribute(self, node: Node) -> Any:
        if node is None:
            return True
        if isinstance(node, Token):
            return self.string(node)
        if node.data == "strings":
            return frozenset(map(self.string, node.children))
        return self.literal(node)


_KINDS = {
    bool: "True or False",
    int: f"a number from 0 to {MAX_SIZE:,}",
    str: "a string",
    tuple: f"one or more numbers from 0 to {MAX_SIZE:,}",
    frozenset: "a list of strings",
}


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= MAX_SIZE


def word_of(node: Node) -> Token:
    """The token of a name or a keyword."""
    token: Token = node if isinstance(node, Token) else node.children[0]
    return token


def parts_of(nodes: list[Node], *kinds: str) -> Iterator[Node]:
    return (node for node in nodes if getattr(node, "data", None) in kinds)


class Scope(Generic[T]):
    """The nodes of one kind that names stand for."""

    def __init__(self, terms: Terms, kind: str, outer: Mapping[str, T] | None = None) -> None:
        self.nodes: dict[str, T] = {}
        self._terms, self._kind, self._outer = terms, kind, outer or {}

    def define(self, name: Node, node: T) -> T:
        word = word_of(name).removeprefix("$")
        if word in self.nodes:
            message = f"the {self._kind} `{self._terms.span(name).text}` is defined twice"
            self._terms.fail(Code.REDEFINED, message, name, "rename one")
        self.nodes[word] = node
        return node

    def __contains__(self, word: str) -> bool:
        return word in self.nodes or word in self._outer

    def find(self, name: Node) -> T:
        word = word_of(name).removeprefix("$")
        for known in (self.nodes, self._outer):
            if word in known:
                return known[word]
        message = f"there is no {self._kind} `{self._terms.span(name).text}` here"
        fix = suggestion(word, [*self.nodes, *self._outer]) or "define it before this, and outside"
        self._terms.fail(Code.UNKNOWN_NAME, message, name, fix)
