"""Finds the errors in generic code without waiting for a call to specialise it."""

from itertools import islice, product

from lanewise.base.errors import Code, Diagnostic
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.values.declarations import CALLABLE, Declaration, constant_value
from lanewise.frontend.values.kinds import Builtin, Literal, Typed, Value
from lanewise.ir.builder import Builder
from lanewise.ir.headings import Kind, Parameter
from lanewise.ir.nodes import constant
from lanewise.ir.types import BOOL, U32

_MOST_CHOICES = 64
# The errors that do not depend on which types and constants were chosen.
_ALWAYS_WRONG = (Code.UNKNOWN_NAME, Code.UNSUPPORTED, Code.READ_ONLY, Code.MISPLACED)


def probe(unit: Unit, declaration: Declaration) -> list[Diagnostic]:
    """Gives the errors found by specialising `declaration` for the types that it lists.

    Each `Const` takes its default. If a type or a constant has to be guessed, only the errors in
    `_ALWAYS_WRONG` are kept.
    """
    variables = declaration.type_variables
    constants = [p for p in declaration.parameters if p.kind is Kind.CONST]
    values = {p.name: p.default or _guess(p) for p in constants}
    choices = islice(
        product(*(variable.choices or (U32,) for variable in variables)), _MOST_CHOICES
    )
    errors = unit.instances.complete(
        [
            unit.alone(declaration, dict(zip(variables, types, strict=True)), values)
            for types in choices
        ]
    )
    guessed = not all(v.choices for v in variables) or not all(p.default for p in constants)
    return [found for found in errors if not guessed or found.code in _ALWAYS_WRONG]


def _guess(parameter: Parameter) -> Value:
    if parameter.type is CALLABLE:
        return Builtin("max")
    if parameter.type is BOOL:
        return Typed(constant(BOOL, True), BOOL)
    return constant_value(Builder([]), parameter, Literal(1, parameter.span))
