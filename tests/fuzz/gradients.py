"""Differentiates random programs: reverse against forward mode, and both against differences.

A program that squares a value again and again may overflow on the way to a finite output. Its
derivative is then NaN, which is reported though the compiler is right.
"""

import random

import numpy as np

import lanewise as lw
from fuzz.expressions import FLOATS
from fuzz.oracle import Unspecified
from fuzz.programs import Case, Generator
from lanewise.testing.differences import Derivatives, Point
from lanewise.testing.trial import Unfit
from support.devices import REFERENCE

# Each is smooth and moderate wherever its operands are.
SMOOTH = [
    "sin({a})", "cos({a})", "tanh({a})", "atan({a})", "erf({a})", "asinh({a})", "exp(sin({a}))",
    "log(1 + {a} ** 2)", "rsqrt(1 + {a} ** 2)", "hypot({a}, {b})", "atan2({a}, {b})",
    "((2 + sin({a})) ** cos({b}))", "({a} / (1 + {b} ** 2))", "mix({a}, {b}, {c})",
    "clamp({a}, -1, 1)", "length(vec3({a}, {b}, {c}))", "normalize(vec2({a}, {b})).y",
    "cross(vec3({a}, {b}, {c}), vec3({b}, {c}, 1.5)).x", "det(mat2({a}, {b}, {c}, {b}))",
    "(mat2({a}, {b}, {c}, {c}) @ vec2({b}, {c}))[{k} % 2]", "abs(complex({a}, {b}))",
    "(exp(complex(sin({a}), {b})) / complex(2, {c})).imag", "[{a}, {b}, {c}][{k} % 3]",
]  # fmt: skip


class Refused(Unspecified):
    """The compiler says that it cannot differentiate the program, or not within the device's limits."""


class Smooth(Generator):
    """Programs in f64 with moderate numbers, and with the patterns that make reverse mode hard."""

    def number(self, type_):
        if type_ not in FLOATS:
            return super().number(type_)
        return repr(self.rng.choice([-1, 1]) * self.rng.randrange(100, 2000) / 1024)

    def data(self, type_, shape):
        if type_ not in FLOATS:
            return super().data(type_, shape)
        rng = np.random.default_rng(self.rng.getrandbits(32))
        return np.asarray(rng.uniform(0.1, 2, shape) * rng.choice([-1, 1], shape))

    def floating(self, scope, type_, depth, same):
        if self.chance(0.35):
            b, c = (self.leaf(scope, type_, 0) for _ in "bc")
            return self.rng.choice(SMOOTH).format(a=same(), b=b, c=c, k=self.weak(scope, 1))
        text = super().floating(scope, type_, depth, same)
        return same() if text.startswith("nextafter") else text

    def atomic_kind(self):
        return "atomic_add", "f64"

    def neighbours(self, scope, name):
        """A running product, which a derivative must not undo by dividing."""
        start = self.leaf(scope, "f64", 0)
        scope.variables[name] = "f64"
        factor = self.any(scope, "f64", 1)
        return [
            f"{name} = {start}",
            f"for _ in range({self.weak(scope, 1)} % 5):",
            f"    {name} *= cos({factor})",
        ]

    def grid(self, scope):
        """Sometimes a second loop, which gathers from what the first one wrote."""
        first, second = scope.nested(), scope.nested()
        outs = [place for place in scope.own if not place.startswith("out_wide")]
        if len(outs) < 2 or self.chance(0.4):
            return super().grid(scope)
        for inner, (written, read) in ((first, outs), (second, outs[::-1])):
            inner.own = {written: "f64"}
            inner.arrays[read.partition("[")[0]] = "f64", list(scope.position)
        return [*super().grid(first), *super().grid(second)]


def generate(seed):
    return Smooth(random.Random(seed)).case(["f64"] * 3)


def agree_everywhere(case, adapter, in_f64=False):
    """In f64 on the interpreter. An adapter has f32 unless told, since f64 is slow to compile."""
    agree(case, [REFERENCE])
    if in_f64 and (adapter.target.int64_atomics or "atomic_add" not in case.text):
        agree(case, [adapter])
    else:
        narrow = {name: value.astype("f4") for name, value in case.arguments.items()}
        agree(Case(case.text.replace("f64", "f32"), narrow), [adapter])


def agree(case, devices):
    """Raises `Unspecified` if the program faults or is nowhere smooth, and `Refused` at a line."""
    main = lw.compile(case.text).main
    names = [name for name in case.arguments if f"{name}: Out" not in case.text]
    arguments = {name: case.arguments[name] for name in names}
    # Leaving an input out takes other paths through the analysis of what depends on what.
    wrt = [name for k, name in enumerate(names) if (len(case.text) >> k) % 4] or names
    try:
        point = Point(Derivatives(main, wrt), arguments)
        point.greatest = 1e5  # beyond it, one step of a difference crosses several of `floor`'s
        with np.errstate(all="ignore"):
            for device in devices:
                _modes_agree(point, device, wrt)
        found = point.disagreement(devices)
    except Unfit:
        raise Unspecified from None
    except (lw.CompileError, lw.CapabilityError) as problem:
        if problem.code in ("E701", "E502") and problem.line:
            raise Refused from None
        raise
    assert not found, "\n".join([f"by {wrt} on {found[0]}", *found[1]])


def _modes_agree(point, device, wrt):
    """At kinks too, since both modes have one convention."""
    direction = next(point.directions())
    tangents = point.forward(device, direction, point.inputs)
    is_finite = np.isfinite(tangents) & np.isfinite(point.values)
    weights = point.weights(is_finite)
    gradient = point.backward(device, weights, point.inputs)
    forward, reverse = weights[is_finite] * tangents[is_finite], gradient * direction
    if np.isfinite(reverse).all():  # if they should have been, the differences will say
        allowed = point.tolerance / 10 * (abs(forward).sum() + abs(reverse).sum() + 1)
        assert abs(forward.sum() - reverse.sum()) <= allowed, (
            f"by {wrt} on {device}, forward mode gives {forward.sum()} and reverse {reverse.sum()}"
        )
