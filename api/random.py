"""The functions of the `lanewise.random` library, for decorated functions to import."""

from lanewise.module import compile as _compile

__all__ = [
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
normal_f32, normal_f64 = _library.normal_f32, _library.normal_f64
philox, philox4x64 = _library.philox, _library.philox4x64
random_below, start_stream = _library.random_below, _library.start_stream
random_f32, random_f64 = _library.random_f32, _library.random_f64
random_u32, random_u64 = _library.random_u32, _library.random_u64
unit_f32, unit_f64 = _library.unit_f32, _library.unit_f64
