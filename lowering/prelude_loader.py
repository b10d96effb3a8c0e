"""Finds functions in the prelude, the `.lw` files in which emulation is written.

The files share one namespace. A file is parsed, and a function checked, only when a kernel needs
it. Inside the prelude float comparisons are the device's own, and the machine ops of the op table
can be called.
"""

import re
from functools import cache
from importlib.resources import files
from itertools import chain, cycle
from threading import RLock

from lanewise.base.source import NOWHERE, Source
from lanewise.frontend.check.instances import Instances
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.program import raise_any
from lanewise.frontend.values.arithmetic import boolean
from lanewise.frontend.values.kinds import Abandoned, FunctionRef, Literal, Value
from lanewise.ir.headings import Kind
from lanewise.ir.nodes import Function, constant
from lanewise.ir.types import BOOL, Scalar

_DEFINITION = re.compile(r"^(?:def (\w+)|(\w+)(?=[:= ]))", re.M)
_AS_WRITTEN = ("prelude/hyperbolic.lw", "prelude/special.lw")
_instances = Instances()
_lock = RLock()


def definitions() -> dict[str, Source]:
    """The file that defines each name."""
    with _lock:  # two threads that each read the files would get two copies of every function
        return _read_definitions()


@cache
def _read_definitions() -> dict[str, Source]:
    found: dict[str, Source] = {}
    for file in sorted((files("lanewise.lowering") / "prelude").iterdir(), key=str):
        if file.name.endswith(".lw"):
            source = Source(f"prelude/{file.name}", file.read_text("utf-8"))
            found |= {a or b: source for a, b in _DEFINITION.findall(source.text)}
    return found


@cache
def _unit(source: Source) -> Unit:
    return Unit(source, _instances, _lookup)


def _lookup(name: str) -> Value | None:
    if name not in definitions():
        return None
    unit = _unit(definitions()[name])
    try:
        return unit.value(name)
    except Abandoned:
        return None
    finally:
        raise_any(unit.errors)


@cache
def prelude_function(name: str, *chosen: Scalar | None, **constants: int) -> Function:
    """The function `name`. Its type variables take `chosen` in order, and then its last.

    Each of its `Const`s takes the value of that name in `constants`.
    """
    with _lock:
        found = _lookup(name)
        assert isinstance(found, FunctionRef), f"the prelude has no function `{name}`"
        in_order = chain(chosen, cycle(chosen[-1:]))
        types = {
            v: t for v, t in zip(found.declaration.type_variables, in_order, strict=False) if t
        }
        fixed = (p for p in found.declaration.parameters if p.kind is Kind.CONST)
        statics: dict[str, Value] = {p.name: _static(constants[p.name]) for p in fixed}
        instance = _instances.get(found.declaration, dict(types.items()), statics)
        raise_any(_instances.complete([instance]))
        return instance.function


def _static(number: int) -> Value:
    return boolean(constant(BOOL, number)) if isinstance(number, bool) else Literal(number, NOWHERE)


def rounds_as_written(function: Function) -> bool:
    """Whether `expand` must guard each `+ - *` of this function of the prelude."""
    return function.name.startswith("quick_") or function.span.source.name in _AS_WRITTEN


def short_path(op: str, type_: Scalar) -> str | None:
    """The name of the function of `quick.lw` for this op, if there is one."""
    return next((x for x in (f"quick_{type_}_{op}", f"quick_{op}") if x in definitions()), None)
