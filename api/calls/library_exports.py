"""Chooses a module's functions for a WGSL library, and asks the frontend for their IR."""

from collections.abc import Iterable, Mapping
from typing import Any

from lanewise.base.errors import ArgumentError, suggestion
from lanewise.calls.interface import Specialisation
from lanewise.calls.ufuncs import Function
from lanewise.frontend.program import is_shipped
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import Builtin, FunctionRef, Value, python_value
from lanewise.ir.callgraph import callees_first
from lanewise.ir.headings import Kind, Parameter
from lanewise.ir.types import VOID
from lanewise.lowering.obstacles import refusal
from lanewise.programs.library import Export, Refused


def exports_of(
    members: Mapping[str, Any], names: Iterable[str] | None, consts: Mapping[str, Any]
) -> list[Export | Refused]:
    """The functions among `members` that `names` lists, or without that the public ones."""
    chosen = _chosen(members, names)
    known = {name: None for each in chosen.values() for name in each._interface.static_names}
    for name in consts.keys() - known:
        hint = suggestion(name, known) or f"they have {', '.join(known) or 'none'}"
        raise ArgumentError(
            f"no function of the library has a `Const` or type variable `{name}`; {hint}"
        )
    found = {name: _export(name, function, consts) for name, function in chosen.items()}
    if names is not None:
        return list(found.values())
    # One that needs its caller's arrays or `Const`s is a helper, if the library has such a caller.
    # So is a shipped one, which the user cannot change.
    roots = (each.function for each in found.values() if isinstance(each, Export))
    called = {function.span for function in callees_first(*roots)}

    def is_helper(declaration: Declaration) -> bool:
        return declaration.span in called or is_shipped(declaration.unit.source)

    return [
        each
        for name, each in found.items()
        if isinstance(each, Export) or not is_helper(chosen[name]._interface.declaration)
    ]


def _chosen(members: Mapping[str, Any], names: Iterable[str] | None) -> dict[str, Function]:
    functions = {name: each for name, each in members.items() if isinstance(each, Function)}
    if names is None:
        single = (x for x in functions.items() if not x[1]._interface.declaration.overloads)
        return {name: each for name, each in single if not name.startswith("_")}
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else []
    if not listed or not all(isinstance(name, str) for name in listed):
        raise ArgumentError(f'`functions` must list one name or more, as in ["f"], not {names!r}')
    for name in listed:
        if name in members and name not in functions:
            raise ArgumentError(f"`{name}` is a kernel or a constant; a library has only functions")
        if name not in functions:
            hint = suggestion(name, functions) or f"it has {', '.join(functions) or 'none'}"
            raise ArgumentError(f"the module has no function `{name}`; {hint}")
    return {name: functions[name] for name in listed}


def _export(name: str, function: Function, consts: Mapping[str, Any]) -> Export | Refused:
    interface = function._interface
    declaration, lacking = interface.declaration, interface.lacking_constants(consts)
    reasons = []
    for p in declaration.parameters:
        if p.is_array:
            reason = f"it takes the array `{p.name}`, which WGSL cannot pass"
            fix = "pass the elements as scalars, vectors or tuples"
        elif p.name in lacking:
            reason, fix = f"the `Const` `{p.name}` has no value", f"give it one, as `{p.name}=...`"
        else:
            continue
        reasons.append(refusal(name, reason, p.span, fix))
    if reasons:
        return Refused(name, reasons)
    own = {key: value for key, value in consts.items() if key in interface.static_names}
    choice = interface.choice_to_show(own)
    doc = " ".join((declaration.docstring or "").strip().partition("\n\n")[0].split())
    code = function._function(choice)
    if code is None:
        reason, fix = "a pass changed the loop around it", "let the pass change only the function"
        return Refused(name, [refusal(name, reason, declaration.span, fix)])
    return Export(name, code, doc, _signature(declaration, choice))


def _signature(declaration: Declaration, choice: Specialisation) -> str:
    params = ", ".join(map(_with_default, declaration.parameters))
    result = "" if declaration.result == VOID else f" -> {declaration.result}"
    fixed = [f"{variable} = {type_}" for variable, type_ in choice.types.items()]
    fixed += [f"{name} = {_shown(value)}" for name, value in choice.constants.items()]
    return f"def {declaration.name}({params}){result}" + ", with " * bool(fixed) + ", ".join(fixed)


def _with_default(p: Parameter) -> str:
    return str(p) if p.default is None or p.kind is Kind.CONST else f"{p} = {_shown(p.default)}"


def _shown(value: Value) -> str:
    if isinstance(value, FunctionRef):
        return value.declaration.name
    return value.name if isinstance(value, Builtin) else str(python_value(value))
