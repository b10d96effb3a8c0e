"""A declaration as `inspect` and `help` show it."""

from inspect import Parameter, Signature

from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import python_value
from lanewise.ir.headings import Kind, is_unnamed
from lanewise.ir.types import VOID


class _Unquoted(str):
    """Text that `inspect` shows as it is, for an annotation that Python cannot evaluate."""

    def __repr__(self) -> str:
        return str(self)


def signature_of(declaration: Declaration) -> Signature:
    shown = []
    for p in declaration.parameters:
        missing = None if p.kind is Kind.OUT or declaration.axes_sized_by(p) else Parameter.empty
        default = missing if p.default is None else python_value(p.default)
        annotation = _Unquoted(str(p).partition(": ")[2])
        shown.append(
            Parameter(
                p.name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation
            )
        )
    keywords = declaration.dimensions if declaration.is_kernel else ["out"]
    own = {p.name for p in declaration.parameters}
    for name in dict.fromkeys([*keywords, *map(str, declaration.type_variables)]):
        if name not in own and not is_unnamed(name):
            shown.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None))
    result = Signature.empty if declaration.result == VOID else _Unquoted(declaration.result)
    # An `Out` array is optional, yet may stand before a parameter that is not.
    return Signature(shown, return_annotation=result, __validate_parameters__=False)
