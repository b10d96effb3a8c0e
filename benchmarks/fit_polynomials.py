"""Prints the tables of coefficients in `prelude/series.lw` and `library/random.lw`. Needs mpmath.

Each is a weighted least-squares fit at Chebyshev nodes, with the fewest terms that are close enough.
"""

from textwrap import fill

import mpmath as mp
import numpy as np

mp.mp.dps = 60
NODES = 64
# An eighth of a ULP or less, once each error is weighted by its share of the result.
TOLERANCE = {"f32": 2.0**-27, "f64": 2.0**-56, "i64": 2.0**-56}


def fit(function, low, high, weight, tolerance):
    middle, half = (mp.mpf(low) + high) / 2, (mp.mpf(high) - low) / 2
    nodes = [middle + half * mp.cospi((k + mp.mpf(0.5)) / NODES) for k in range(NODES)]
    rest, basis = [function(t) * weight(t) for t in nodes], []
    total = [mp.mpf(0)] * NODES
    for degree in range(NODES // 2):
        # Gram and Schmidt, on each power's weighted values and on its coefficients together.
        values = [t**degree * weight(t) for t in nodes]
        terms = [mp.mpf(k == degree) for k in range(NODES)]
        for other_values, other_terms in basis:
            share = mp.fdot(values, other_values)
            values, terms = less(values, share, other_values), less(terms, share, other_terms)
        size = mp.norm(values)
        values, terms = [x / size for x in values], [x / size for x in terms]
        basis.append((values, terms))
        share = mp.fdot(rest, values)
        rest, total = less(rest, share, values), less(total, -share, terms)
        if max(map(abs, rest)) < tolerance:
            return total[: degree + 1]
    raise ArithmeticError("no polynomial is close enough")


def less(vector, times, other):
    return [a - times * b for a, b in zip(vector, other, strict=True)]


def show(name, type_, function, low, high, weight=lambda _: 1):
    terms = fit(function, low, high, weight, TOLERANCE[type_])
    assert type_ == "f32" or max(map(abs, terms)) < 2, f"{name} would overflow in fixed point"
    spell = {"f32": np.float32, "f64": float, "i64": lambda x: int(mp.nint(x * 2**62))}[type_]
    text = ", ".join(str(spell(term)) for term in terms)
    indent = {"initial_indent": "    ", "subsequent_indent": "    ", "break_on_hyphens": False}
    print(f"{name}: {type_}[:] = [\n{fill(text, 99, **indent)},\n]")


def of_root(function):
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(x):
    return mp.exp(x * x) * mp.erfc(x)


def erfc_rest(t):
    x = 3 * (1 + t) / (1 - t)
    return scaled_erfc(x) * (1 + 2 * x) - 1


def stirling_rest(t):
    x = 1 / mp.sqrt(t / 16 + mp.mpf(1) / 16)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def prelude(type_):
    erf_end, erfc_end = (4, 10.5) if type_ == "f32" else (6, 27.5)
    fits = {
        "SINH": (of_root(lambda x: (mp.sinh(x) - x) / x**3), 0, 1),
        "COSH": (of_root(lambda x: (mp.cosh(x) - 1) / x**2), 0, 1),
        "ERF_NEAR": (of_root(lambda x: mp.erf(x) / x - 1), 0, 1),
        "ERF_FAR": (
            lambda t: scaled_erfc(4 * t + 2.5),
            -0.375,
            (erf_end - 2.5) / 4,
            lambda t: mp.exp(-((4 * t + 2.5) ** 2)) + 2.0**-20,
        ),
        "ERFC": (erfc_rest, -5 / 7, (erfc_end - 3) / (erfc_end + 3)),
        "LGAMMA_ONE": (lambda t: mp.loggamma(1 + t) / t + 0.5, -0.5, 0.5, lambda t: 2 + 2 * t),
        "LGAMMA_TWO": (lambda t: mp.loggamma(2 + t) / t - 0.25, -0.5, 1, lambda t: 3 - 2 * t),
        "STIRLING": (stirling_rest, -1, 7 / 9, lambda _: 0.5),
        "SINC": (of_root(lambda x: (mp.sincpi(x / 2) - 1) / x**2), 0, 1),
    }
    for name, arguments in fits.items():
        show(f"{name}_{type_.upper()}", type_, *arguments)


def quantile_ratio(w):
    """The normal deviate that a share `y` of all lie within, over `y`; `w` is `-log(1 - y*y)`."""
    y = mp.sqrt(-mp.expm1(-w))
    return mp.sqrt(2) * mp.erfinv(y) / y


def random():
    show("_LOG", "f32", lambda f: mp.log1p(f) / f, -0.293, 0.415, lambda _: 0.125)
    show("_CENTRE", "f32", lambda t: quantile_ratio(t + 2.5), -2.5, 2.5, lambda _: 0.125)
    show("_TAIL", "f32", lambda t: quantile_ratio((t + 3) ** 2), -0.77, 1.64, lambda _: 0.0625)
    show("_WIDE_LOG", "i64", lambda t: -mp.log(0.75 - t / 2) / (0.25 + t / 2), -0.5, 0.5)
    show("_WIDE_SINE", "i64", of_root(lambda t: mp.sinpi(t / 2) / t), 0, 1)


if __name__ == "__main__":
    prelude("f32")
    prelude("f64")
    random()
