"""Gives any name as a dimension: `from lanewise.dimensions import m, n`.

Python, linters and type checkers then all accept `lw.f32[m, n]` in a decorated `def`.
"""

from typing import Any as _Any

from lanewise.calls.words import Dimension as _Dimension


def __getattr__(name: str) -> _Any:
    if name.startswith("_"):
        raise AttributeError(f"module 'lanewise.dimensions' has no attribute {name!r}")
    return _Dimension(name)
