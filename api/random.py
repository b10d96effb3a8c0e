"""The functions of the `lanewise.random` library, for decorated functions to import."""

from typing import Any as _Any

from lanewise.module import compile as _compile

__all__ = [  # noqa: F822
    "normal_f32",
    "normal_f64",
    "philox",
    "philox4x64",
    "random_below",
    "random_f32",
    "random_f64",
    "random_u32",
    "random_u64",
    "start_stream",
    "unit_f32",
    "unit_f64",
]
_library = _compile(f"from lanewise.random import {', '.join(__all__)}")


def __getattr__(name: str) -> _Any:
    if name not in __all__:
        raise AttributeError(f"module 'lanewise.random' has no attribute {name!r}")
    return _library[name]


def __dir__() -> list[str]:
    return list(__all__)
