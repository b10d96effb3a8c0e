"""Runs a program as plain Python over numpy scalars. It uses nothing of Lanewise."""

import itertools
import math
import operator
import re
from fractions import Fraction
from functools import partial, reduce

import numpy as np

from fuzz.programs import GROUP
from support.numbers import DTYPES, wrap


class Unspecified(Exception):
    """The language allows more than one answer."""


class Checked:
    """An array whose bad loads give 0 and whose bad stores are dropped."""

    def __init__(self, data, faults):
        self.data, self.faults = data, faults

    def _at(self, key):
        at = tuple(map(int, key if isinstance(key, tuple) else [key]))
        if all(0 <= k < size for k, size in zip(at, self.data.shape, strict=True)):
            return at
        self.faults.append(at)
        return None

    def __getitem__(self, key):
        at = self._at(key)
        return self.data[at] if at else self.data.dtype.type(0)

    def __setitem__(self, key, value):
        assert np.asarray(value).dtype == self.data.dtype
        _normal(np.asarray(value))
        if at := self._at(key):
            self.data[at] = value

    def update(self, combine, key, value):
        self[key] = combine(self[key], value)


class Type:
    def __init__(self, dtype):
        self.dtype = dtype

    def __call__(self, value):
        dtype = self.dtype
        if dtype.kind in "ui":
            if not isinstance(value, int | np.integer | np.bool_):
                info, value = np.iinfo(dtype), float(value)
                value = 0 if math.isnan(value) else min(max(value, info.min), info.max)
            return dtype.type(wrap(int(value), dtype))
        is_bf16 = np.asarray(value).dtype == DTYPES["bf16"]
        return _normal(np.asarray(np.float32(value) if is_bf16 else value).astype(dtype)[()])


def _normal(x):
    if x.dtype in (DTYPES["f32"], DTYPES["bf16"]) and 0 < abs(float(x)) < 2.0**-126:
        raise Unspecified
    return x


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __class_getitem__(cls, _):
        return cls


for _name in ["add", "sub", "mul", "and", "or", "xor", "lshift", "rshift", "floordiv", "mod"]:
    _op = getattr(operator, f"__{_name}__")
    setattr(Vector, f"__{_name}__", lambda a, b, op=_op: Vector(op(a.x, b.x), op(a.y, b.y)))


class Complex:
    """Rounds each product, as numpy's own does only on some processors."""

    def __init__(self, real, imag):
        self.real, self.imag = real, imag

    def __add__(self, other):
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other):
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other):
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)

    def __neg__(self):
        return Complex(-self.real, -self.imag)


class Wide(int):
    """An integer that wraps at `bits`, and gives 0 for a zero divisor."""

    def __new__(cls, value, bits):
        made = super().__new__(cls, int(value) % 2**bits)
        made.bits = bits
        return made


def _on_wide(name, a, b):
    is_by_zero = name in ("floordiv", "mod") and not b
    return Wide(0 if is_by_zero else getattr(int, f"__{name}__")(a, b), a.bits)


for _name in ["add", "sub", "mul", "and", "or", "xor", "lshift", "rshift", "floordiv", "mod"]:
    setattr(Wide, f"__{_name}__", lambda a, b, name=_name: _on_wide(name, a, b))


def _exact(function):
    """`function` of Python integers and the width, wrapped to the first operand's type."""

    def call(*args):
        if isinstance(args[0], Wide):
            return Wide(function(*map(int, args), args[0].bits), args[0].bits)
        result = function(*map(int, args), args[0].dtype.itemsize * 8)
        wrapped = Type(args[0].dtype)
        return tuple(map(wrapped, result)) if isinstance(result, tuple) else wrapped(result)

    return call


def _extreme(ufunc, builtin):
    def call(a, b):
        if type(a) is type(b) is int:
            return builtin(a, b)
        if a == b == 0 and math.copysign(1, a) != math.copysign(1, b):
            raise Unspecified
        return a if a != a else b if b != b else ufunc(a, b)

    return call


def _fma(a, b, c):
    if not np.isfinite([a, b, c]).all():
        return c if np.isfinite([a, b]).all() else a * b + c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    if exact == 0:
        return a * b + c
    if not 1e-37 < abs(exact) < 1e38:
        raise Unspecified
    # An f32 could be rounded twice on the way through Python's float, so try its neighbours too.
    near = type(a)(float(exact))
    around = [near, *(np.nextafter(near, type(a)(end)) for end in (-np.inf, np.inf))]
    return min(
        around, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(f"u{x.itemsize}") & 1)
    )


def _round(x, digits=0):
    overflows = digits > 0 and np.isinf(x * 10**digits)
    return x if overflows else np.round(x, digits) if digits else np.rint(x)


def _signbit(x):
    if x != x:
        raise Unspecified
    return np.signbit(x)


def _truncated(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _rotated(a, count, bits):
    return a % 2**bits * (2**bits + 1) >> bits - count % bits


_min, _max = _extreme(np.minimum, min), _extreme(np.maximum, max)
NAMES = {
    **{name: Type(dtype) for name, dtype in DTYPES.items()},
    **{name: getattr(np, name) for name in ["sign", "floor", "ceil", "trunc", "sqrt", "isnan", "isinf", "isfinite", "inf", "nan", "divmod"]},
    "round": _round,
    "signbit": _signbit,
    "ldexp": lambda x, k: _normal(np.ldexp(x, k)),
    "frexp": np.frexp,
    "nextafter": lambda a, b: _normal(b if a == b else np.nextafter(a, b)),
    "fma": _fma,
    "min": _min,
    "max": _max,
    "clamp": lambda x, low, high: _min(_max(x, low), high),
    "saturate": lambda x, to: to(min(max(int(x), np.iinfo(to.dtype).min), np.iinfo(to.dtype).max)),
    "cdiv": lambda a, b: -(-a // b) if type(a) is int else Type(a.dtype)(-(-int(a) // int(b)) if b else 0),
    "popcount": _exact(lambda a, bits: (a % 2**bits).bit_count()),
    "clz": _exact(lambda a, bits: bits - (a % 2**bits).bit_length()),
    "ctz": _exact(lambda a, bits: (a & -a).bit_length() - 1 if a else bits),
    "reverse_bits": _exact(lambda a, bits: int(f"{a % 2**bits:0{bits}b}"[::-1], 2)),
    "rotl": _exact(_rotated),
    "rotr": _exact(lambda a, count, bits: _rotated(a, -count, bits)),
    "mulhi": _exact(lambda a, b, bits: a * b >> bits),
    "mulmod": _exact(lambda a, b, m, _: a * b % m if m else 0),
    "addmod": _exact(lambda a, b, m, _: (a + b) % m if m else 0),
    "submod": _exact(lambda a, b, m, _: (a - b) % m if m else 0),
    "montmul": _exact(lambda a, b, m, bits: a * b * pow(2, -bits, m) % m),
    **{f"u{bits}": partial(Wide, bits=bits) for bits in (128, 256)},
    "trunc_div": _exact(lambda a, b, _: _truncated(a, b)),
    "trunc_rem": _exact(lambda a, b, _: a - b * _truncated(a, b) if b else 0),
    "mul_wide": _exact(lambda a, b, bits: (a * b, a * b >> bits)),
    "add_carry": _exact(lambda a, b, bits: (a + b, a % 2**bits + b % 2**bits >> bits)),
    "sub_borrow": _exact(lambda a, b, bits: (a - b, int(a % 2**bits < b % 2**bits))),
    "atomic": {"add": np.add, "sub": np.subtract, "xor": np.bitwise_xor, "or": np.bitwise_or, "min": _min, "max": _max},
    "vec2": Vector,
    "complex": Complex,
    "conj": lambda z: Complex(z.real, -z.imag),
    "unroll": iter,
    "ndrange": lambda *axes: itertools.product(*(range(*x) if type(x) is tuple else range(x) for x in axes)),
    "grid": lambda *sizes: itertools.product(*map(range, sizes)) if sizes[1:] else range(*sizes),
}  # fmt: skip


def _as_python(text):
    """Only what has no spelling in Python changes: atomics, and lanes that wait at a barrier."""
    text = re.sub(r"@kernel.*\n", "", text)
    text = re.sub(
        r"atomic_(\w+)\(out_total\[(.*?)\], ", r"out_total.update(atomic['\1'], \2, ", text
    )
    text = re.sub(r"TABLE: (\w+)\[\d+\] = ", r"TABLE = local(\1, 0, ", text)
    text = re.sub(r"(?m)^(TABLE.*)$", r"\1)", text)
    if "groups(" in text:
        text = re.sub(
            r"    tile = shared(.*)\n.*\n",
            r"    yield local\1\n    g, t, tile = yield\n    for _ in [0]:\n",
            text,
        )
        text = text.replace("t = local_id()", "pass").replace("barrier()", "yield")
        text = re.sub(r"= group_(\w+)\(", r"= yield ('\1', ", text)
    return f"from __future__ import annotations\n{text}"


def _run_groups(main, n):
    for g in range(-(-n // GROUP)):
        lanes = [main() for _ in range(GROUP)]
        tile = [next(lane) for lane in lanes][-1]
        for t, lane in enumerate(lanes):
            next(lane)
            lane.send((g, t, tile))
        answers = [None] * GROUP
        while all(asked := [*map(_resumed, lanes, answers)]):
            answers = _across_group(*zip(*asked, strict=True))


def _resumed(lane, answer):
    """What the lane next asks of its group, if anything."""
    try:
        return lane.send(answer)
    except StopIteration:
        return None


def _across_group(ops, values, lanes=None):
    op, to = ops[0], Type(np.asarray(values[0]).dtype)
    if op in ("sum", "scan"):
        is_narrow_float = to.dtype.kind not in "ui" and to.dtype.itemsize == 2
        a, b, c, d = map(np.float32, values) if is_narrow_float else values
        sums = [a, a + b, a + b + c, (a + b) + (c + d)]
        return [to(x) for x in (sums if op == "scan" else sums[-1:] * GROUP)]
    if op == "broadcast":
        return [values[lanes[0]]] * GROUP
    combine = {"min": _min, "max": _max, "any": np.logical_or, "all": np.logical_and}[op]
    return [reduce(combine, values)] * GROUP


def run(case):
    """The written arrays, and whether an index was bad."""
    faults, arguments = [], {}
    for name, value in case.arguments.items():
        data = np.zeros_like(value) if f"{name}: Out" in case.text else value.copy()
        arguments[name] = Checked(data, faults) if value.ndim else value

    def local(type_, size, entries=None):
        return Checked(np.array(entries or [0] * size, type_.dtype), faults)

    shape = case.arguments["x"].shape
    names = (
        NAMES | {"local": local} | dict(zip("n" if len(shape) == 1 else "hw", shape, strict=True))
    )
    with np.errstate(all="ignore", under="raise"):
        exec(_as_python(case.text), names)
        main = partial(names["main"], **arguments)
        try:
            _run_groups(main, *shape) if "groups(" in case.text else main()
        except FloatingPointError:
            raise Unspecified from None
    return {name: array.data for name, array in arguments.items() if name.startswith("out")}, bool(
        faults
    )
