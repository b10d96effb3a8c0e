"""`class` definitions, and the calls that build a struct."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lanewise.base.errors import Code, counted, suggestion
from lanewise.frontend.check.calls import Given
from lanewise.frontend.check.context import Context
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.conversions import convert
from lanewise.frontend.values.kinds import Typed, Value
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import Struct, Type, stored


@dataclass(frozen=True, slots=True)
class Definition:
    """What a struct has in the language besides its fields."""

    methods: Mapping[str, "Method"]
    doc: str | None = None


@dataclass(frozen=True, slots=True)
class Method:
    """A function that is defined in a class."""

    decorator: str
    """One of `DECORATORS`, or empty."""
    resolve: Callable[[], Value]
    """It is worked out when it is first used, since its signature may name the struct."""


DECORATORS = ("staticmethod", "property")


def methods_of(type_: Type | None) -> Mapping[str, Method]:
    return type_.definition.methods if isinstance(type_, Struct) and type_.definition else {}


def construct(cx: Context, node: s.Call, type_: Struct, given: list[Given]) -> Typed:
    usage = f"build it as `{type_}({', '.join(type_.fields)})`"
    if len(node.args) > len(type_.fields):
        message = f"`{type_}` has {counted(len(type_.fields), 'field')}, not {len(node.args)}"
        cx.fail(Code.CALL, message, node, usage)
    found: dict[str, Inst] = {}
    for position, argument in enumerate(given):
        name = argument.keyword.id if argument.keyword else type_.fields[position]
        where = argument.keyword or argument.node
        if name not in type_.fields:
            fix = suggestion(name, type_.fields) or usage
            cx.fail(Code.CALL, f"`{type_}` has no field `{name}`", where, fix)
        if name in found:
            cx.fail(Code.CALL, f"`{name}` is given twice", where, usage)
        item, what = type_.items[type_.fields.index(name)], f"`{name}` of `{type_}`"
        found[name] = convert(cx.at(argument.node), argument.value, item, what)
    for name, item in zip(type_.fields, type_.items, strict=True):
        if name not in found and name not in type_.defaults:
            cx.fail(Code.CALL, f"`{type_}` needs `{name}`", node, f"{usage}, or give it a default")
        found[name] = found.get(name) or constant(stored(item), type_.defaults[name])
    return Typed(
        cx.at(node).construct([found[name] for name in type_.fields], stored(type_)), type_
    )
