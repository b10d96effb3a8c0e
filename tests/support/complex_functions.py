"""The functions of complex numbers: numpy's for each, hard inputs, and the measure of an error."""

import numpy as np

DTYPES = {"c64": np.dtype("c8"), "c128": np.dtype("c16")}
_NAMES = ["sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sign"]
_ANGLES = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
EXACT = {
    "a * b": np.multiply,
    "a / b": np.divide,
    "a ** b": np.power,
    "abs(a)": np.abs,
    "rsqrt(a)": lambda a: 1 / np.sqrt(a),
    **{f"{name}(a)": getattr(np, name) for name in (*_NAMES, *_ANGLES)},
    **{f"a{name}(a)": getattr(np, f"arc{name}") for name in _ANGLES},
}


def joined(real, imag, dtype):
    whole = np.empty(np.broadcast(real, imag).shape, dtype)
    whole.real, whole.imag = real, imag
    return whole


def _arity(expression):
    return 2 if expression.endswith(" b") else 1


def special(expression, name):
    """Every combination of parts that are zeros, ends of cuts, on cuts, infinite or NaN."""
    sizes = np.array([0, 0.5, 1, 2, np.inf])
    parts = np.concatenate([sizes, -sizes, [np.nan]])
    numbers = joined(parts[:, None], parts, DTYPES[name]).ravel()
    return [grid.ravel() for grid in np.meshgrid(*[numbers] * _arity(expression))]


def inputs(expression, name, count):
    """Parts of every exponent, alike and unlike; everyday sizes; and values near 0, 1 and 1j."""
    rng, info = np.random.default_rng(0), np.finfo(DTYPES[name])

    def sized(exponents):
        return np.ldexp(rng.uniform(1, 2 - 1e-6, (2, count)), exponents) * rng.choice(
            [-1, 1], (2, count)
        )

    def column():
        small = sized(rng.integers(-info.nmant - 9, 0, (2, count)))
        parts = [
            sized(rng.integers(info.minexp, info.maxexp, (2, count))),
            sized(rng.integers(info.minexp, info.maxexp, count)),
            sized(rng.choice([info.minexp, info.minexp + 1, info.maxexp - 1], (2, count))),
            rng.standard_normal((2, count)) * 10.0 ** rng.integers(-1, 3, (2, count)),
            small + np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])[:, rng.integers(0, 5, count)],
        ]
        return rng.permutation(joined(*np.concatenate(parts, axis=1), DTYPES[name]))

    columns = [column() for _ in range(_arity(expression))]
    if expression == "a ** b":
        columns[1] = joined(*rng.normal(0, 2, (2, 5 * count)), DTYPES[name])
    return columns


def _exact(expression, columns):
    wide = [column.astype(np.clongdouble) for column in columns]
    found = EXACT[expression](*wide)
    if expression == "log1p(a)":  # numpy's loses the real part of a small number
        x, y = wide[0].real, wide[0].imag
        found.real = np.where(abs(wide[0]) < 0.5, np.log1p(x * (2 + x) + y * y) / 2, found.real)
    if expression == "a * b":  # its products may overflow, as numpy's do
        found[abs(found) > np.finfo(columns[0].dtype).max] = np.nan
    growth = 1
    if expression in ("a ** b", "exp2(a)"):
        exponent = wide[1] * np.log(wide[0]) if wide[1:] else wide[0].imag * np.log(2)
        growth = 1 + abs(exponent)
    return found, growth


def errors(expression, columns, got):
    """The worse part's error, in ULP of the true result's greater part, where that is normal.

    The error of a power is divided by 1 more than the size of its natural exponent.
    """
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        exact, growth = _exact(expression, columns)
        size = np.maximum(abs(exact.real), abs(exact.imag))
        unit = np.ldexp(np.longdouble(info.eps), np.frexp(size)[1] - 1)
        # A device may flush the lesser part of a c64 to zero.
        least = info.tiny / info.eps if info.bits == 32 else info.tiny
        counts = (
            (least <= size) & (size < info.max * (1 - 8 * info.eps)) & (growth * info.eps < 1e-3)
        )
        off = np.maximum(abs(got.real - exact.real), abs(got.imag - exact.imag)) / unit / growth
    return np.where(np.isnan(off), np.inf, off)[counts].astype(float)
