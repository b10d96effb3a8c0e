"""Random well-typed expressions, whose text is both Lanewise and Python over numpy scalars."""

from dataclasses import dataclass, field

import numpy as np

from support.numbers import DTYPES, INTEGERS, biased, edges

FLOATS = DTYPES.keys() - INTEGERS.keys() - {"bool"}
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
FLOAT_LITERALS = ["0.0", "1.0", "-1.0", "0.5", "2.0", "3.0", "-2.5", "0.1", "1000.0", "inf", "nan"]
FLOAT_LITERALS += ["-0.0", "4097.0"]
# Each is something that a driver would like to fuse, regroup or fold.
TEMPTATIONS = [
    "({a} * {b} + {c})", "({c} - {a} * {b})", "({a} * {b} - {a} * {c})", "({a} * {b} + {a} * {c})",
    "(({a} + {b}) - {a})", "(({a} + {k}) - {k})", "({a} + {b} + {c})", "({a} * {k} * {k})",
    "({a} * {b} * {c})", "({a} - {a})", "({a} + -{a})", "(-({a} - {b}))", "(-({a} * {b}))",
    "({a} * {k} + {b})", "({k} - {a})", "({a} / {k})", "({a} / {b} * {b})", "({a} / {c} + {b} / {c})",
]  # fmt: skip
PROMOTING = {
    name: [
        (a, b)
        for a in INTEGERS
        for b in INTEGERS
        if a != b and np.result_type(INTEGERS[a], INTEGERS[b]) == dtype
    ]
    for name, dtype in INTEGERS.items()
}


@dataclass
class Scope:
    """What an expression may mention."""

    types: list
    variables: dict = field(default_factory=dict)
    scalars: dict = field(default_factory=dict)
    """The kernel's own."""
    ints: list = field(default_factory=list)
    """Names of small weak integers."""
    arrays: dict = field(default_factory=dict)
    """Those that any lane may read anywhere: (type, axes) by name."""
    own: dict = field(default_factory=dict)
    """The text of each element that only this lane touches, and its type."""
    position: dict = field(default_factory=dict)
    """The loop's index for each axis."""
    functions: dict = field(default_factory=dict)
    """(parameter types, result type) by name."""

    def nested(self):
        return Scope(**{name: value.copy() for name, value in vars(self).items()})


class Expressions:
    def __init__(self, rng):
        self.rng = rng

    def chance(self, probability):
        return self.rng.random() > 1 - probability  # shrinking makes it false

    def number(self, type_):
        if type_ == "bool":
            return self.rng.choice(["False", "True"])
        if type_ in FLOATS:
            if self.chance(0.35):
                return self.rng.choice(FLOAT_LITERALS)
            # Every bit of the mantissa matters, so any other rounding shows.
            return repr(
                float(np.float32(self.rng.randrange(-9999, 9999) / self.rng.choice([7, 1013])))
            )
        dtype, way = DTYPES[type_], self.rng.randrange(4)
        if way < 2:
            return str(self.rng.randrange(dtype.itemsize * 8 + 2 if way else 11))
        return str(self.rng.choice(edges(dtype)) if way == 2 else biased(self.rng, dtype))

    def weak(self, scope, depth=2):
        """An `int` that cannot overflow."""
        rng = self.rng
        if not scope.ints or depth == 0 or self.chance(0.3):
            return rng.choice(scope.ints) if scope.ints else str(rng.randrange(5))
        a, k = self.weak(scope, depth - 1), rng.randrange(1, 5)
        b = self.weak(scope, depth - 1)
        forms = [f"({a} + {k})", f"({a} - {k})", f"({a} + {b})", f"({a} - {b})", f"({a} * {k})"]
        forms += [f"({a} // {k})", f"({a} % {k})", f"({a} >> 1)", f"({a} & {k})", f"min({a}, {b})"]
        return rng.choice([*forms, f"max({a}, {b})", f"({a} * {k} + {b})", f"abs({a})"])

    def index(self, scope, size, depth):
        """Mostly in bounds, in ways that range analysis may or may not see."""
        rng, own = self.rng, scope.position.get(size)
        near = f"{own} + {rng.randrange(-2, 3)}" if own else self.weak(scope)
        any_ = self.weak(scope)
        forms = [
            f"clamp({near}, 0, {size} - 1)",
            f"({any_}) % {size}",
            f"min(max({any_}, 0), {size} - 1)",
        ]
        forms += [own] * 4 + [f"{size} - 1 - {own}", f"{own} // 2"] if own else []
        if depth and self.chance(0.2):
            type_ = rng.choice([t for t in scope.types if t in INTEGERS] or ["u32"])
            return f"{self.any(scope, type_, depth - 1)} % {type_}({size})"
        # Python would take a negative constant for a position from the end.
        return f"int({near})" if self.chance(0.02) and scope.ints else rng.choice(forms)

    def leaf(self, scope, type_, depth):
        rng = self.rng
        names = [name for name, t in (scope.variables | scope.own).items() if t == type_]
        arrays = [name for name, (t, _) in scope.arrays.items() if t == type_]
        if arrays and self.chance(0.4):
            name = rng.choice(arrays)
            axes = scope.arrays[name][1]
            if scope.ints and self.chance(0.25):
                at = [self.weak(scope, 1) for _ in axes]
                tests = " and ".join(f"0 <= {k} < {size}" for k, size in zip(at, axes, strict=True))
                return f"({name}[{', '.join(at)}] if {tests} else {type_}({self.number(type_)}))"
            return f"{name}[{', '.join(self.index(scope, size, depth) for size in axes)}]"
        if names and not self.chance(0.1):
            return rng.choice(names)
        others = list((scope.variables | scope.own).items())
        if others and not self.chance(0.3):
            return self.cast(*rng.choice(others), type_)
        return f"{type_}({self.weak(scope, 1) if self.chance(0.5) else self.number(type_)})"

    def cast(self, text, source, to):
        # ml_dtypes rounds a wide number twice.
        return f"{to}(f32({text}))" if to == "bf16" and source != "bf16" else f"{to}({text})"

    def any(self, scope, type_, depth):
        rng = self.rng
        if depth <= 0 or not self.chance(0.85):
            return self.leaf(scope, type_, depth)

        def same():
            return self.any(scope, type_, depth - 1)

        way = rng.randrange(10)
        callees = [name for name, (_, result) in scope.functions.items() if result == type_]
        if way == 7:
            source = rng.choice(scope.types)
            return self.cast(self.any(scope, source, depth - 1), source, type_)
        if way == 8:
            return f"({same()} if {self.any(scope, 'bool', depth - 1)} else {same()})"
        if way == 9 and callees:
            return self.call(scope, rng.choice(callees), depth - 1)
        if type_ == "bool":
            return self.boolean(scope, depth)
        return (self.floating if type_ in FLOATS else self.integer)(scope, type_, depth, same)

    def call(self, scope, name, depth):
        return f"{name}({', '.join(self.any(scope, t, depth) for t in scope.functions[name][0])})"

    def boolean(self, scope, depth):
        rng, way = self.rng, self.rng.randrange(7)
        if way == 4:
            left, right = (self.any(scope, "bool", depth - 1) for _ in "ab")
            return f"({left} {rng.choice(['and', 'or', '&', '|', '^', '=='])} {right})"
        if way == 5:
            return f"(not {self.any(scope, 'bool', depth - 1)})"
        if way == 6 and scope.ints:
            return f"({self.weak(scope)} {rng.choice(COMPARISONS)} {self.weak(scope)})"
        type_ = rng.choice([t for t in scope.types if t != "bool"] or ["i32"])
        left = self.any(scope, type_, depth - 1)
        if type_ in FLOATS and way == 3:
            return f"{rng.choice(['isnan', 'isinf', 'isfinite'])}({left})"
        if type_ in FLOATS and way == 2 and self.chance(0.3):
            return f"signbit({left})"
        if type_ in INTEGERS and way == 2:
            return f"({left} {rng.choice(COMPARISONS)} {self.number(type_)})"
        other = rng.choice(list(INTEGERS)) if type_ in INTEGERS and way == 3 else type_
        return f"({left} {rng.choice(COMPARISONS)} {self.any(scope, other, depth - 1)})"

    def integer(self, scope, type_, depth, same):
        rng, way = self.rng, self.rng.randrange(12)
        operator = rng.choice(["+", "-", "*", "&", "|", "^", "<<", ">>", "//", "%"])
        if way == 11 and self.chance(0.4):
            return self.through_wide(scope, type_, operator, same)
        if way == 2 and "s" in scope.scalars:
            return f"({same()} {operator} {self.cast('s', scope.scalars['s'], type_)})"
        if way < 3:
            return f"({same()} {operator} {same()})"
        if way < 6:
            literal = f"({self.number(type_)})"
            return (
                f"({literal} {operator} {same()})"
                if way == 5
                else f"({same()} {operator} {literal})"
            )
        if way == 6 and PROMOTING[type_] and operator not in ("<<", ">>"):
            left, right = (self.any(scope, t, depth - 1) for t in rng.choice(PROMOTING[type_]))
            return f"({left} {operator} {right})"
        if way == 7:
            return rng.choice(["(-{})", "(~{})", "({} ** 3)", "({} & 127)"]).format(same())
        if way == 8:
            name = rng.choice(["abs", "sign", "popcount", "clz", "ctz", "reverse_bits"])
            return f"{name}({same()})"
        if way == 9:
            name = rng.choice(
                ["min", "max", "rotl", "rotr", "mulhi", "cdiv", "trunc_div", "trunc_rem"]
            )
            return f"{name}({same()}, {f'{type_}({self.number(type_)})' if self.chance(0.4) else same()})"
        if way == 10 and self.chance(0.5):
            vectors = [f"vec2[{type_}]({same()}, {self.leaf(scope, type_, 0)})" for _ in "ab"]
            return f"({vectors[0]} {operator} {vectors[1]}).{rng.choice('xy')}"
        if way == 10:
            return f"{rng.choice(['clamp', 'mulmod', 'addmod', 'submod'])}({same()}, {self.leaf(scope, type_, 0)}, {same()})"
        return f"saturate({self.any(scope, rng.choice(list(INTEGERS)), depth - 1)}, {type_})"

    def through_wide(self, scope, type_, operator, same):
        """Some bits of an op on wide integers, which are made of narrower ones."""
        rng, bits = self.rng, self.rng.choice([128, 256])

        def spread(text):
            return f"(u{bits}({text}) << {rng.randrange(bits)} ^ {rng.getrandbits(rng.randrange(bits))})"

        a, b = spread(same()), spread(self.leaf(scope, type_, 0))
        modulus = rng.getrandbits(rng.choice([bits, bits - 4, 70])) | 1
        b = f"({b} & 255)" if operator in ("<<", ">>") else b
        name = rng.choice(["addmod", "submod", "montmul"])
        whole = f"{name}({a}, {b}, {modulus})" if self.chance(0.3) else f"({a} {operator} {b})"
        return f"{type_}({whole} >> {rng.randrange(bits - 32)} & {2**64 - 1})"

    def floating(self, scope, type_, depth, same):
        rng, way = self.rng, self.rng.randrange(12)
        if way < 4:
            a, b, c = same(), self.leaf(scope, type_, 0), self.leaf(scope, type_, 0)
            return rng.choice(TEMPTATIONS).format(a=b, b=a, c=c, k=f"{type_}({self.number(type_)})")
        if way < 8:
            others = ["/", "//", "%"] if type_ in ("f32", "f64") else ["/"]
            return f"({same()} {rng.choice(others if way == 7 else '+-*')} {same()})"
        if way == 8 and type_ in ("f32", "f64") and self.chance(0.5):
            z, w = (f"complex({same()}, {self.leaf(scope, type_, 0)})" for _ in "zw")
            first, second = (rng.choice("+-*") for _ in "ab")
            last = rng.choice([z, f"-{z}", f"conj({z})"])
            return f"({z} {first} {w} {second} {last}).{rng.choice(['real', 'imag'])}"
        if way == 8:
            vectors = [f"vec2[{type_}]({same()}, {self.leaf(scope, type_, 0)})" for _ in "ab"]
            first, second = (rng.choice("+-*") for _ in "ab")
            return f"({vectors[0]} {first} {vectors[1]} {second} {vectors[0]}).{rng.choice('xy')}"
        if way == 9 and type_ in ("f32", "f64"):
            return f"fma({same()}, {self.leaf(scope, type_, 0)}, {same()})"
        if way == 10:
            return f"{rng.choice(['min', 'max', 'nextafter'])}({same()}, {same()})"
        if way == 11 and type_ != "bf16" and self.chance(0.4):
            forms = ["ldexp({a}, {k})", "frexp({a})[0]", "round({a}, {digits})"]
            return rng.choice(forms).format(
                a=same(), k=self.weak(scope), digits=rng.randrange(-2, 4)
            )
        return f"{rng.choice(['abs', 'floor', 'ceil', 'trunc', 'round', 'sqrt', '-'])}({same()})"
