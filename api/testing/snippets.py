"""Writes a failure as a message, with Python that reproduces it."""

import keyword
from pathlib import Path
from textwrap import indent
from typing import Any

import numpy as np

from lanewise.calls.callables import Compiled
from lanewise.frontend.values.kinds import Builtin, FunctionRef
from lanewise.ir.target import Options
from lanewise.ir.types import Lanes
from lanewise.testing.trial import Failure


def message(failure: Failure) -> str:
    compiled = failure.compiled
    mode = ' with int64="native"' if compiled._options.native_int64 else ""
    head = f"`{compiled.__name__}` fails on {failure.device}{mode}."
    return "\n".join(
        [head, *failure.lines, "To reproduce it:", "", indent(_snippet(failure), "    ")]
    )


def _snippet(failure: Failure) -> str:
    compiled, arguments = failure.compiled, failure.case.keywords
    entries = [f"    {name!r}: {_literal(value)}," for name, value in arguments.items()]
    updated = [p.name for p in compiled._interface.written if p.name in arguments]
    shown = "".join(f", arguments[{name!r}]" for name in updated)
    extra = ", ml_dtypes" if "ml_dtypes" in "".join(entries) else ""
    imports = [f"import lanewise as lw, numpy as np{extra}"]
    if any("inf" in e or "nan" in e for e in entries):
        imports.append("from numpy import inf, nan")
    lines = [*imports, f"f = {_loading(compiled)}", "arguments = {", *entries, "}"]
    return "\n".join(
        [*lines, f"with lw.device({str(failure.device)!r}):", f"    print(f(**arguments){shown})"]
    )


def _loading(compiled: Compiled | FunctionRef) -> str:
    declaration = (
        compiled.declaration
        if isinstance(compiled, FunctionRef)
        else compiled._interface.declaration
    )
    given = dict(compiled._options.choices()) if isinstance(compiled, Compiled) else {}
    options = "".join(f", {k}={v!r}" for k, v in given.items() if v != getattr(Options(), k))
    source, name = declaration.unit.source, declaration.name
    if isinstance(compiled, Compiled) and compiled._options.passes:
        names = (getattr(p, "__name__", f"{type(p).__name__}()") for p in compiled._options.passes)
        options += f", passes=[{', '.join(names)}]"
    member = f".{name}" if name.isidentifier() and not keyword.iskeyword(name) else f"[{name!r}]"
    if declaration.recipe:  # a decorated function, with what it captured
        return f"lw.recipes.restore({declaration.recipe!r}, {tuple(given.items())!r})"
    if source.name.endswith((".lw", ".lwir")) and Path(source.name).is_file():
        return f"lw.load({source.name!r}{options}){member}"
    return f"lw.compile({source.text!r}{options}){member}"


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))},)"
    if isinstance(value, Compiled | FunctionRef):
        return _loading(value)
    if isinstance(value, Builtin) or callable(value):
        return repr(value.name if isinstance(value, Builtin) else value.__name__)
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value)
    dtype = _dtype(value.dtype)
    if value.dtype.names and value.ndim == 0:
        return f"np.array({_numbers(np.asarray(value))[0]}, {dtype})[()]"
    if value.ndim == 0:
        return f"{dtype}({_numbers(np.asarray(value))[0]})"
    numbers = _numbers(np.asarray(value))
    runs = np.flatnonzero([k == 0 or numbers[k] != numbers[k - 1] for k in range(len(numbers))])
    if len(numbers) > 8 and len(runs) < len(numbers) // 2:
        lengths = np.diff([*runs, len(numbers)]).tolist()
        text = f"np.array([{', '.join(numbers[k] for k in runs)}], {dtype}).repeat({lengths})"
    else:
        text = f"np.array([{', '.join(numbers)}], {dtype})"
    return text if value.ndim == 1 else f"{text}.reshape{value.shape}"


def _dtype(dtype: np.dtype[Any]) -> str:
    if not dtype.names:
        special = {"bfloat16": "ml_dtypes.bfloat16", "object": "object"}
        return special.get(dtype.name, f"np.{dtype.name}")
    fields = ((name, dtype[name].base, dtype[name].shape) for name in dtype.names)
    texts = (f"({x!r}, {_dtype(base)}{f', {axes}' * bool(axes)})" for x, base, axes in fields)
    return f"[{', '.join(texts)}]"


def _nested(array: Lanes) -> str:
    if array.ndim == 0:
        return _numbers(array)[0]
    return f"[{', '.join(_nested(array[k, ...]) for k in range(len(array)))}]"


def _numbers(array: Lanes) -> list[str]:
    if names := array.dtype.names:
        flat = array.reshape(-1)
        rows = ([_nested(flat[name][k, ...]) for name in names] for k in range(len(flat)))
        return [f"({', '.join(row)}{',' * (len(row) == 1)})" for row in rows]
    exact = array.astype("f4") if array.dtype.name == "bfloat16" else array
    # As Python reads `(-0-1j)`, a complex number would lose the signs of its zeros.
    if array.dtype.kind == "c":
        return [f"complex({z.real!s}, {z.imag!s})" for z in exact.reshape(-1)]
    return [str(number) for number in exact.reshape(-1)]
