"""Generates kernels that use memory in many ways, and holds `vjp` against `jvp` and differences.

The other generator makes rich arithmetic. This one makes rich indices, loops and overwriting, which
is what reverse mode must reason about. A kernel that has a race is thrown away.

    python -m fuzz.memory_gradients FIRST_SEED COUNT
"""

import random
import sys

import numpy as np

import lanewise as lw
from lanewise.runtime.reference import ReferenceDevice
from support.slopes import differences, inner, listed, noise, seeds

HEAD = """@kernel(workgroup=4)
def k(x: T[n], w: T[n, m], u: InOut[T[n]], s: T, steps: int, y: Out[T[n]], z: Out[T[n, m]]):
    held = scratch(T, n)
    pair = scratch(T, 2, n)
    tile = shared(T, 4)
    wide = shared(T, 8)
    gain, side = s * s, 0
"""


class Writer:
    def __init__(self, seed):
        self.rng, self.lines, self.names = random.Random(seed), [], 0

    def pick(self, *options):
        return self.rng.choice(options)

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def line(self, depth, text):
        self.lines.append("    " * depth + text)

    def index(self, size):
        """Always in bounds."""
        exact = [name for name, extent in self.counters.items() if extent == size]
        a, b = (self.pick(*self.counters) for _ in "ab")
        c = self.pick(1, 2, 3)
        if exact and self.rng.random() < 0.6:
            a = self.pick(*exact)
            return self.pick(a, a, a, f"{size} - 1 - {a}", f"({a} + {c}) % {size}", f"{a} // 2",
                             f"max({a} - {c}, 0)", f"min({a} + {c}, {size} - 1)",
                             f"{a} - 1 if {a} > 0 else {size} - 1",
                             f"0 if {a} + {c} >= {size} else {a} + {c}")  # fmt: skip
        inner = self.pick(a, f"{a} + {b}", f"{a} - {b} + {c}", f"2 * {a} - {c}", f"{c} - {a}",
                          f"({a} + {b}) >> 1", f"{a} * {b}", f"max({a}, {b})", str(c))  # fmt: skip
        return self.pick(f"clamp({inner}, 0, {size} - 1)", f"({inner}) % {size}", "0")

    def read(self):
        name = self.pick(*self.readable)
        if name in ("w", "z"):
            return f"{name}[{self.index('n')}, {self.index('m')}]"
        if name in ("tile", "wide", "own"):
            return f"{name}[{self.index({'wide': '8'}.get(name, '4'))}]"
        if self.rng.random() < 0.25:
            a, b = (self.pick(*self.counters) for _ in "ab")
            at = self.pick(f"{a} + 1", f"{a} - 2", f"{a} + {b}", f"{a} - {b}", f"2 * {a} + 1")
            return f"({name}[{at}] if 0 <= {at} < n else 0.5)".replace("side][", "side, ")
        return f"{name}[{self.index('n')}]"

    def value(self, depth=2):
        if not depth:
            own = self.pick(*self.owned) if self.owned else "a"
            return self.pick(self.read(), self.read(), self.read(), "a", "b", "gain", "s", own)
        left, right = self.value(depth - 1), self.value(self.pick(0, depth - 1))
        return self.pick(f"sin({left} + {right})", f"tanh({left}) * {right}", f"({left} - {right})")

    def block(self, depth, budget):
        for _ in range(self.pick(1, 2, 3)):
            self.statement(depth, budget)

    def statement(self, depth, budget):
        kind = self.pick(
            *["set", "set", "store", "store", "own"], *["if", "for", "for"] * bool(budget)
        )
        if kind == "set":
            self.line(depth, f"{self.pick('a', 'b')} {self.pick('=', '+=', '+=')} {self.value()}")
        elif kind == "own":
            self.line(depth, f"own[{self.index('4')}] {self.pick('=', '+=')} {self.value(1)}")
        elif kind == "store":
            self.store(depth)
        elif kind == "if":
            a = self.pick(*self.counters)
            self.line(
                depth, f"if {self.pick(f'{a} % 2 == 0', f'{a} == 1', f'{a} > 1', 'a > b + 0.01')}:"
            )
            self.block(depth + 1, budget - 1)
            if self.in_loop and self.rng.random() < 0.3:
                self.line(depth + 1, self.pick("break", "continue"))
            elif self.rng.random() < 0.4:
                self.line(depth, "else:")
                self.block(depth + 1, budget - 1)
        else:
            name, a = self.fresh("j"), self.pick(*self.counters)
            span = self.pick("n", "m", "m", "4", "9", "-1, 2", a, f"{a}, {a} + 2", "m, 0, -2")
            span = self.pick(span, span, span, f"{a} % 3", f"({a} + 5) // 2")
            self.line(depth, f"for {name} in range({span}):")
            outer = self.counters, self.in_loop, self.owned
            self.counters, self.in_loop = self.counters | {name: span}, True
            if span == "m" and "z[i, 0]" in self.owned:
                self.owned = [*self.owned, f"z[i, {name}]", f"z[i, {name}]"]
            self.block(depth + 1, budget - 1)
            self.counters, self.in_loop, self.owned = outer

    def store(self, depth):
        if self.summed and self.rng.random() < 0.3:
            self.line(depth, f"atomic_add({self.summed}[{self.index('n')}], {self.value(1)})")
        elif self.owned:
            self.line(depth, f"{self.pick(*self.owned)} {self.pick('=', '=', '+=')} {self.value()}")
        else:
            self.line(depth, f"a += {self.value(1)}")

    def parallel(self, depth):
        arrays = ["u", "y", "held", "z", "pair"]
        self.rng.shuffle(arrays)
        written, rest = arrays[: self.pick(1, 2)], arrays[2:]
        self.summed = rest.pop() if rest[-1] not in ("z", "pair") and self.pick(0, 1) else None
        self.readable = ["x", "x", "w", "own", "pair[side]", *(x for x in rest if x != "pair")]
        self.in_loop = False
        at = self.pick("i", "i", "n - 1 - i", "(i + 1) % n")
        places = {"z": "z[i, 0]", "pair": f"pair[1 - side, {at}]"}
        self.owned = [places.get(name, f"{name}[{at}]") for name in written]
        kind = self.pick("line", "line", "plane", "groups")
        if kind == "groups":
            self.line(depth, "for g in groups(cdiv(n, 4)):")
            self.line(depth + 1, "t = local_id()")
            self.line(depth + 1, "i = g * 4 + t")
            self.counters = {"t": "4", "g": ""}
        elif kind == "plane":
            self.line(depth, "for i, c in grid(n, m):")
            self.counters, self.owned = {"i": "n", "c": "m"}, ["z[i, c]"]
            self.readable = [name for name in self.readable if name != "z"]
        else:
            self.line(depth, "for i in grid(n):")
            self.counters = {"i": "n"}
        self.line(depth + 1, "own = local(T, 4)")
        self.line(depth + 1, "a, b = T(0.3), T(-0.2)")
        if kind == "groups":
            self.phases(depth + 1, 2)
            self.line(depth + 1, "if i < n:")
            depth += 1
        self.block(depth + 1, 2)
        self.line(depth + 1, f"{self.pick(*self.owned)} {self.pick('=', '+=')} a * {self.value(1)}")

    def phases(self, depth, budget):
        """Each writes one shared array at the lane's own places, and reads the other anywhere."""
        outer = self.readable, self.owned, self.counters
        for _ in range(self.pick(1, 2)):
            kind = self.pick("write", "write", "group", *["for", "if"] * bool(budget))
            if kind == "write":
                into, other = self.pick((["tile[t]"], "wide"), (["wide[t]", "wide[7 - t]"], "tile"))
                self.readable, self.owned = [*outer[0], other, other, other], into
                self.block(depth, 1)
                self.line(depth, f"{self.pick(*into)} = {self.value(1)}")
                self.line(depth, "barrier()")
                self.readable, self.owned = outer[:2]
            elif kind == "group":
                self.line(depth, f"b = sin({self.pick('group_sum', 'group_scan')}(a * b))")
            else:
                name = self.fresh("p")
                self.line(depth, f"for {name} in range(3):" if kind == "for" else "if g == 0:")
                self.counters = outer[2] | ({name: "3"} if kind == "for" else {})
                self.phases(depth + 1, budget - 1)
                self.counters = outer[2]
        if budget == 2:
            self.readable = [*self.readable, "tile", "wide"]

    def host(self, depth, budget):
        for _ in range(self.pick(1, 2)):
            kind = self.pick("loop", "loop", "loop", *["steps", "steps", "if"] * bool(budget))
            if kind == "loop":
                self.parallel(depth)
                self.line(depth, self.pick("side = 1 - side", "gain = cos(gain + s)", "pass"))
            else:
                steps = f"for {self.fresh('step')} in range(steps):"
                self.line(depth, steps if kind == "steps" else "if side == 0:")
                self.host(depth + 1, budget - 1)


def source_for(seed):
    writer = Writer(seed)
    writer.host(1, 2)
    writer.line(1, "for i in grid(n):")
    writer.line(2, "y[i] += held[i] * pair[side, i]")
    return (HEAD + "\n".join(writer.lines) + "\n").replace("T", "f64")


def check(seed):
    """Gives whether the kernel could be used."""
    source, rng = source_for(seed), np.random.default_rng(seed)
    kernel, (n, m) = lw.compile(source).k, rng.integers(1, (8, 5))
    given = {"x": np.zeros(n), "w": np.zeros((n, m)), "u": np.zeros(n), "s": 0.0}
    given = {name: noise(rng, like) for name, like in given.items()}
    direction = {
        name: noise(rng, given[name]) for name in given if name == "x" or rng.random() < 0.7
    }
    given["steps"] = int(rng.integers(4))
    try:
        kernel.check(**given | {"u": given["u"].copy()})
    except lw.RaceError:
        return False
    slope = differences(kernel, given, direction, step=1e-8)
    weights = {name: noise(rng, y) for name, y in slope.items()}
    with ReferenceDevice():
        tangents = listed(lw.jvp(kernel, tuple(direction))(**given, **seeds(direction)))
    gradients = lw.vjp(kernel, tuple(direction)).check(**given, **seeds(weights))
    expected = inner(weights.values(), tangents)
    scale = 1 + inner(map(np.abs, weights.values()), map(np.abs, tangents))
    assert abs(inner(gradients, direction.values()) - expected) < 1e-9 * scale, source
    assert abs(inner(weights.values(), slope.values()) - expected) < 1e-4 * scale, source
    return True


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(sum(map(check, range(first, first + count))), "kernels agree")
