"""Builds the syntax tree as lark reduces each rule, so that deep input needs no recursion."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, TypeVar

from lark import Token, Transformer

from lanewise.base import limits
from lanewise.base.errors import Code
from lanewise.base.parsing import Misparse, bounds
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.syntax.syntax_errors import lacking

N = TypeVar("N", bound=s.Node)
Children = list[Any]

_ESCAPE = re.compile(
    r"""\\(?:[\n\\'"abfnrtv]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"""
)


def _extent(children: Children) -> tuple[int, int]:
    present = [child for child in children if child is not None]
    first, last = present[0], present[-1]
    start = bounds(first)[0] if isinstance(first, Token) else first.start
    return start, bounds(last)[1] if isinstance(last, Token) else last.end


def _nodes(children: Children) -> list[Any]:
    return [child for child in children if isinstance(child, s.Node)]


def _over(node: N, children: Iterable[Any]) -> N:
    """Records how deep `node` is, and refuses it if later stages would recurse too far."""
    node.depth = max(node.depth, 1 + max((n.depth for n in _nodes(list(children))), default=0))
    if node.depth > limits.NESTING:
        message = f"this expression is nested more than {limits.NESTING} deep"
        raise Misparse(Code.LIMIT, message, node.start, node.end, "name the inner values")
    return node


def _parse_number(token: Token) -> int | float | complex:
    if len(token) > limits.CONSTANT_BITS // 4:
        message = f"this number has more than {limits.CONSTANT_BITS // 4:,} digits"
        raise Misparse(Code.LIMIT, message, *bounds(token), "shorten it")
    is_float = not token.lower().startswith("0x") and bool(re.search("[.eE]", token))
    try:
        if token.isascii() and token[-1] in "jJ" and token[-2] in "0123456789.":
            return complex(0, float(token[:-1]))
        if token.isascii():
            return float(token) if is_float else int(token, 0)
    except ValueError:
        pass
    fix = "write it as in Python, with no suffix or leading zero; `u32(1)` gives it a type"
    raise Misparse(Code.SYNTAX, f"`{token[:40]}` is not a number", *bounds(token), fix)


def _parse_string(token: Token) -> str:
    quoted = token.lstrip("rRuUbBfF")
    prefix = token[: len(token) - len(quoted)].lower()
    if "f" in prefix or "b" in prefix:
        fix = 'use a plain string; `print("x is", x)` shows values'
        raise lacking("f-strings or bytes", fix, *bounds(token))
    quotes = 3 if quoted[:3] in ('"""', "'''") else 1
    body = quoted[quotes:-quotes]
    if "r" not in prefix:
        body = _ESCAPE.sub(
            lambda m: codecs.decode(m[0].encode(), "unicode_escape", "replace"), body
        )
    return body.encode(errors="replace").decode()  # a lone surrogate could not be printed


class TreeBuilder(Transformer[Token, list[s.Node]]):
    """Has one method for each rule of the grammar, which gives that rule's node."""

    def start(self, c: Children) -> Children:
        return c

    suite = decorators = parameters = bases = start

    def function(self, c: Children) -> s.Def:
        return s.Def(c[1].start, c[1].end, *c)

    def class_definition(self, c: Children) -> s.Class:
        return s.Class(c[1].start, c[1].end, *c)

    def parameter(self, c: Children) -> s.Parameter:
        return s.Parameter(*_extent(c), *c)

    def if_statement(self, c: Children) -> s.If:
        tests, suites = _nodes(c), [child for child in c if isinstance(child, list)]
        otherwise = suites.pop() if len(suites) > len(tests) else []
        return s.If(*_extent(c[:2]), list(zip(tests, suites, strict=True)), otherwise)

    def while_statement(self, c: Children) -> s.While:
        return s.While(*_extent(c[:2]), c[1], c[3])

    def for_statement(self, c: Children) -> s.For:
        return s.For(*_extent(c[:4]), c[1], c[3], c[5])

    def expression_statement(self, c: Children) -> s.ExpressionStatement:
        return s.ExpressionStatement(*_extent(c), c[0])

    def assignment(self, c: Children) -> s.Assignment:
        return s.Assignment(*_extent(c), c[:-1], c[-1])

    def annotated(self, c: Children) -> s.Annotated:
        return s.Annotated(*_extent(c), *c)

    def augmented(self, c: Children) -> s.Augmented:
        return s.Augmented(*_extent(c), c[1][:-1], c[0], c[2])

    def return_statement(self, c: Children) -> s.Return:
        return s.Return(*_extent(c), c[1] if len(c) > 1 else None)

    def jump(self, c: Children) -> s.Jump:
        return s.Jump(*_extent(c), str(c[0]))

    def assertion(self, c: Children) -> s.Assert:
        return s.Assert(*_extent(c), c[1], c[3] if len(c) > 2 else None)

    def import_from(self, c: Children) -> s.Import:
        return s.Import(c[0].start, c[-1][1].end, c[0], c[1:])

    def module(self, c: Children) -> s.Name:
        return s.Name(*_extent(c), ".".join(part.id for part in c))

    def alias(self, c: Children) -> tuple[s.Name, s.Name]:
        return c[0], c[1] or c[0]

    def bare_tuple(self, c: Children) -> s.Display:
        return _over(s.Display(*_extent(c), c), c)

    def conditional(self, c: Children) -> s.Conditional:
        return _over(s.Conditional(*_extent(c), *c), c)

    def or_test(self, c: Children) -> s.Logical:
        return _over(s.Logical(*_extent(c), "or", c), c)

    def and_test(self, c: Children) -> s.Logical:
        return _over(s.Logical(*_extent(c), "and", c), c)

    def comparison(self, c: Children) -> s.Comparison:
        return _over(s.Comparison(*_extent(c), list(map(str, c[1::2])), c[::2]), c)

    def unary(self, c: Children) -> s.Unary:
        return _over(s.Unary(*_extent(c), str(c[0]), c[1]), c)

    def binary(self, c: Children) -> s.Binary:
        left, op, right = c
        # A chain such as a + b + c is checked in a loop, so its length does not count as depth.
        depth = left.depth if isinstance(left, s.Binary) else left.depth + 1
        return _over(s.Binary(left.start, right.end, str(op), left, right, depth=depth), [right])

    def call(self, c: Children) -> s.Call:
        callee, *given = _nodes(c)
        args = [node for node in given if not isinstance(node, s.Keyword)]
        if args != given[: len(args)]:
            message = "a positional argument follows a keyword argument"
            raise Misparse(Code.SYNTAX, message, args[-1].start, args[-1].end, "move it forward")
        return _over(s.Call(*_extent(c), callee, args, given[len(args) :]), c)

    def keyword(self, c: Children) -> s.Keyword:
        return s.Keyword(*_extent(c), *c, depth=c[1].depth)

    def subscript(self, c: Children) -> s.Subscript:
        return _over(s.Subscript(*_extent(c), c[0], _nodes(c[1:])), c)

    def attribute(self, c: Children) -> s.Attribute:
        return _over(s.Attribute(*_extent(c), c[0], c[2]), c)

    def whole_axis(self, c: Children) -> s.WholeAxis:
        return s.WholeAxis(*_extent(c))

    def number(self, c: Children) -> s.Constant:
        return s.Constant(*bounds(c[0]), _parse_number(c[0]))

    def string(self, c: Children) -> s.Constant:
        return s.Constant(*_extent(c), "".join(map(_parse_string, c)))

    def singleton(self, c: Children) -> s.Constant:
        return s.Constant(*_extent(c), {"True": True, "False": False, "None": None}[c[0]])

    def parenthesised(self, c: Children) -> s.Node:
        inner: s.Node = c[1] if len(c) == 3 else s.Display(0, 0, [])
        inner.start, inner.end = _extent(c)
        return inner

    def list_display(self, c: Children) -> s.Display:
        return _over(s.Display(*_extent(c), _nodes(c), is_list=True), c)

    def name(self, c: Children) -> s.Name:
        return s.Name(*bounds(c[0]), unicodedata.normalize("NFKC", str(c[0])))
