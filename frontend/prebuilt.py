"""Gives a module of IR the form of a checked source file, so that it is called in the same way."""

from dataclasses import replace
from typing import Any

from lanewise.base.source import Source
from lanewise.frontend.check.instances import Instances
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import Pack, Typed, TypeRef, Value
from lanewise.ir.nodes import Function, Kernel, constant, heading_of
from lanewise.ir.types import Struct, Tuple, Type, is_tuple, stored


def unit_of(source: Source) -> Unit:
    from lanewise.ir import module, runnable

    members = module.from_source(source).members
    for member in members:
        runnable.admit(member)
    unit = Unit(source, Instances(), statements=[])
    for member in members:
        unit.adopt(_declaration(unit, member))
    types = [
        x for own in unit.declarations for x in (*(p.type for p in own.parameters), own.result)
    ]
    for type_ in types:
        types += dict.fromkeys(type_.items) if isinstance(type_, Tuple) else ()
        if isinstance(type_, Struct) and not unit.defines(type_.name):
            unit.adopt_value(type_.name, TypeRef(type_))
    return unit


def _declaration(unit: Unit, member: Kernel | Function) -> Declaration:
    heading = member.heading if isinstance(member, Kernel) else heading_of(member)
    assert heading is not None
    at = member.span.start, member.span.end
    body: list[s.Node] = [s.ExpressionStatement(*at, s.Constant(*at, heading.doc))]
    node = s.Def(*at, [], s.Name(*at, heading.name), [], None, body)
    parameters = tuple(
        p if p.default is None else replace(p, default=_value(p.default, p.type))
        for p in heading.parameters
    )
    is_kernel = isinstance(member, Kernel)
    return Declaration(unit, node, parameters, heading.result, is_kernel, prebuilt=member)


def _value(default: Any, type_: Type) -> Value:
    if is_tuple(type_):
        return Pack(tuple(map(_value, default, type_.items)))
    return Typed(constant(stored(type_), default), type_)
