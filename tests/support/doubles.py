"""The f64 functions, their values in extended precision, and inputs that are hard for each."""

import itertools

import numpy as np

from support import c_library

SPECIAL = [
    0.0,
    1.0,
    0.5,
    2.0,
    3.0,
    1.5,
    2.5,
    0.1,
    10.0,
    709.7,
    745.1,
    1e22,
    2.0**52,
    2.0**53,
    2.0**63,
]
SPECIAL += [
    5e-324,
    2.0**-1022,
    2.0**-1022 - 5e-324,
    np.finfo("f8").max,
    1 - 2**-53,
    np.pi,
    np.inf,
    np.nan,
]
SPECIAL += [-x for x in SPECIAL]
MATH = {
    **{f"{name}(a)": getattr(np, name) for name in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh"]},
    **{f"a{name}(a)": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"{name}(a)": getattr(np, name) for name in ("sinh", "cosh", "cbrt")},
    **{f"a{name}(a)": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    "erf(a)": c_library.erf,
    "erfc(a)": c_library.erfc,
    "lgamma(abs(a))": c_library.positive_lgamma,
    "rsqrt(a)": lambda a: 1 / np.sqrt(a),
    "atan2(a, b)": np.arctan2,
    "hypot(a, b)": np.hypot,
    "pow(a, b)": np.power,
}  # fmt: skip
# The others are within 2 ULP.
LIMITS = {"acosh(a)": 3, "erfc(a)": 3, "lgamma(abs(a))": 4}


def columns(arity, count):
    """Special values, raw bits, subnormals, few set bits (which make ties), and near neighbours."""
    rng, shape = np.random.default_rng(0), (arity, count)
    raw = rng.integers(0, 2**64, shape, "u8")
    signs = rng.choice([-1.0, 1.0], shape)
    subnormal = (raw >> rng.integers(11, 64, shape, "u8")).view("f8") * signs
    sparse = (1 + 2.0 ** -rng.integers(1, 53, shape) + 2.0 ** -rng.integers(25, 53, shape)) * signs
    everyday = rng.standard_normal(shape) * 10.0 ** rng.integers(-2, 3, shape)
    close = (everyday[:1].view("i8") + rng.integers(-3, 4, shape)).view("f8") * signs
    near_one = 1 + rng.standard_normal(shape) * 2.0 ** -rng.integers(1, 54, shape)
    parts = [np.array(list(itertools.product(SPECIAL, repeat=min(arity, 2)))).T[[0, -1, 0][:arity]]]
    parts += [
        raw.view("f8"),
        subnormal,
        everyday,
        close,
        near_one,
        rng.integers(-40, 40, shape) / 2,
    ]
    parts += [sparse * 2.0 ** rng.choice([0, 0, 1, -53, -54, 52, -511, -537, -1022, 511], shape)]
    parts += [
        np.where(np.arange(arity)[:, None] == 0, subnormal, everyday),
        everyday * 2.0 ** rng.integers(-60, 0, shape),
    ]
    return list(np.concatenate(parts, axis=1))


def inputs(expression, count):
    rng, found = np.random.default_rng(1), columns(1 + ("b)" in expression), count)
    if expression.startswith("pow"):
        base = np.append(rng.uniform(0.5, 2, count), 1 + rng.standard_normal(count) * 1e-9)
        extra = [base, rng.uniform(-1070, 1024, 2 * count) / np.log2(base)]
    elif expression.startswith(("sinh", "cosh")):
        extra = [np.append(rng.uniform(-3, 3, count), rng.uniform(709, 711, count))]
    elif expression.startswith(("erf", "lgamma")):
        near_two = 2 + rng.standard_normal(count) * 2.0 ** -rng.integers(1, 54, count)
        extra = [np.concatenate([rng.uniform(-4, 4, count), rng.uniform(0, 28, count), near_two])]
    else:
        # The last is the f64 nearest to a multiple of pi / 2.
        turns = np.append(
            rng.integers(1, 2**40, count) * (np.pi / 2), np.ldexp(6381956970095103, 797)
        )
        extra = [
            np.concatenate([turns, rng.uniform(-1, 1, count), rng.uniform(-1080, 1080, count)])
        ] * len(found)
    return [np.append(*pair) for pair in zip(found, extra, strict=True)]


def ulp_errors(expression, got, inputs):
    """Against numpy's long double, which on x86-64 has 11 more bits."""
    with np.errstate(all="ignore"):
        exact = MATH[expression](*(column.astype(np.longdouble) for column in inputs))
        # x87's `powl` gets the sign of a zero wrong when an operand is infinite.
        exact = np.where(np.isfinite(inputs).all(0), exact, MATH[expression](*inputs))
        rounded = exact.astype("f8")
        unit = np.ldexp(np.longdouble(1), np.maximum(np.frexp(exact)[1], -1021) - 53)
        errors = np.nan_to_num((abs(got - exact) / unit).astype("f8"), nan=np.inf, posinf=np.inf)
    errors[(np.isinf(got) & (got == rounded)) | (np.isnan(got) & np.isnan(exact))] = 0
    errors[(rounded == 0) & (np.signbit(got) != np.signbit(rounded))] = np.inf
    return errors
