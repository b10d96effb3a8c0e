"""The values and library code that are known to keep no state. Nothing else is assumed not to."""

import builtins
import re
import sys
from collections import namedtuple
from datetime import timedelta
from decimal import Decimal
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    GenericAlias,
    MemberDescriptorType,
    MethodDescriptorType,
    UnionType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

# All the code of these libraries is trusted to keep no state. In the other packages, only the code
# written in C is.
_LIBRARIES = ("lanewise", "numpy", "ml_dtypes")
_STANDARD = ("builtins", "math", "cmath", "operator", "itertools", "functools", "collections")
_PACKAGES = frozenset({*_LIBRARIES, *_STANDARD, "types", "abc"})
_READS_THE_WORLD = frozenset(
    {"open", "input", "eval", "exec", "globals", "breakpoint", "__import__", "load", "loadtxt"}
    | {"genfromtxt", "fromfile", "fromregex", "memmap", "open_memmap", "DataSource"}
)
_CONSTANTS = frozenset(
    {type(None), type(...), type(NotImplemented), object, bool, int, float, complex, str, bytes}
    | {range, Decimal, timedelta, re.Pattern, GenericAlias, UnionType}
    | {MemberDescriptorType, type(namedtuple("_", "field").field)}  # type: ignore[attr-defined]
)
_C_METHODS = (MethodDescriptorType, WrapperDescriptorType, ClassMethodDescriptorType)
_NUMPY_FUNCTION = type(np.sum)
_IS_WRITTEN_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def is_known_module(name: Any, packages: Any = _PACKAGES) -> bool:
    if not isinstance(name, str) or name.startswith("numpy.random"):
        return False
    return name.partition(".")[0].removeprefix("_") in packages


def is_known_class(kind: type) -> bool:
    """Whether a class's own attributes and methods need no watching. Its instances still may."""
    module = kind.__module__
    if module == "builtins":  # an extension's class says this too, if it names no module
        return getattr(builtins, kind.__name__, None) is kind or kind in _CONSTANTS
    packages = _PACKAGES if kind.__flags__ & _IS_WRITTEN_IN_C else _LIBRARIES
    return is_known_module(module, packages) and kind.__name__ not in _READS_THE_WORLD


def is_written_in_python(kind: type) -> bool:
    """Whether `kind` is a plain Python class, whose instances keep their state in attributes."""
    has_c_methods = any(
        type(member) in _C_METHODS and member.__objclass__ is kind for member in vars(kind).values()
    )
    is_a_librarys = is_known_module(kind.__module__, _LIBRARIES)
    return not (kind.__flags__ & _IS_WRITTEN_IN_C or has_c_methods or is_a_librarys)


def is_lanewises(kind: type) -> bool:
    return is_known_module(kind.__module__, ["lanewise"])


def is_constant(value: Any) -> bool:
    return type(value) in _CONSTANTS or issubclass(type(value), PurePath)


def is_stateless(value: Any) -> bool:
    kind = type(value)
    if is_constant(value) or value is sys.stdout or value is sys.stderr:
        return True
    if issubclass(kind, np.generic | np.dtype | np.finfo | np.iinfo):
        return not issubclass(kind, np.void)  # a record is a view of its array
    if kind is np.ufunc:
        return "(vectorized)" not in value.__name__  # `np.frompyfunc` hides a Python function
    if issubclass(kind, type):
        return is_known_class(value)
    if kind in _C_METHODS:
        return is_known_class(value.__objclass__)
    if kind is FunctionType:
        is_known = is_known_module(value.__globals__.get("__name__"), _LIBRARIES)
    else:
        is_function = kind is BuiltinFunctionType or kind is _NUMPY_FUNCTION
        is_known = is_function and is_known_module(value.__module__)
    return is_known and value.__name__ not in _READS_THE_WORLD
