"""The f32 functions, their exact values in f64, and inputs that are hard for each."""

import numpy as np

from support import c_library
from support.numbers import float_columns

EXACT = {
    "a / b": np.divide,
    "sqrt(a)": np.sqrt,
    "rsqrt(a)": lambda a: 1 / np.sqrt(a),
    "exp(a)": np.exp,
    "exp2(a)": np.exp2,
    "expm1(a)": np.expm1,
    "log(a)": np.log,
    "log2(a)": np.log2,
    "log10(a)": np.log10,
    "log1p(a)": np.log1p,
    "sin(a)": np.sin,
    "cos(a)": np.cos,
    "tan(a)": np.tan,
    "asin(a)": np.arcsin,
    "acos(a)": np.arccos,
    "atan(a)": np.arctan,
    "atan2(a, b)": np.arctan2,
    "tanh(a)": np.tanh,
    "sinh(a)": np.sinh,
    "cosh(a)": np.cosh,
    "asinh(a)": np.arcsinh,
    "acosh(a)": np.arccosh,
    "atanh(a)": np.arctanh,
    "cbrt(a)": np.cbrt,
    "erf(a)": c_library.erf,
    "erfc(a)": c_library.erfc,
    "lgamma(abs(a))": c_library.positive_lgamma,
    "pow(a, b)": np.power,
    "hypot(a, b)": np.hypot,
    "fma(a, b, c)": lambda a, b, c: a * b + c,
}
CORRECTLY_ROUNDED = ("a / b", "sqrt(a)", "fma(a, b, c)")


def arity(expression):
    return 3 if "c)" in expression else 2 if " b" in expression else 1


def inputs(expression, count=20_000):
    columns, rng = float_columns(arity(expression), count), np.random.default_rng(1)
    hard = [rng.uniform(-1, 1, count) for _ in columns]
    if expression.startswith(("sin", "cos", "tan(")):
        # 16367173 * 2**72 is the f32 nearest to a multiple of pi / 2.
        turns = rng.integers(1, 2 ** rng.integers(1, 24, count) + 1)
        hard = [np.concatenate([turns * np.pi / 2, [16367173 * 2.0**72], hard[0] * 8])]
    if expression.startswith(("sinh", "cosh")):
        hard = [np.append(hard[0] * 3, 89 + hard[0])]  # `exp` overflows before they do
    elif expression.startswith(("erf", "lgamma")):
        near_two = 2 + hard[0] * 2.0 ** -rng.integers(0, 24, count)
        hard = [np.concatenate([hard[0] * 4, 5 + hard[0] * 5, near_two])]
    elif expression.startswith("pow"):
        base = (1 + hard[0] * 2.0 ** -rng.integers(0, 22, count)).astype("f4").astype("f8")
        hard = [base, hard[1] * 126 / np.maximum(np.abs(np.log2(base)), 1e-9)]
    elif expression.startswith("fma"):
        hard[2] = -(hard[0].astype("f4") * hard[1].astype("f4"))
    return [np.concatenate([a, b.astype("f4")]) for a, b in zip(columns, hard, strict=True)]


def exact(expression, columns):
    with np.errstate(all="ignore"):
        return EXACT[expression](*(column.astype("f8") for column in columns))
