"""Random race-free kernels, with their functions and their arguments."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from fuzz.expressions import FLOATS, Expressions, Scope
from support.numbers import DTYPES, INTEGERS

GROUP = 4
_WORDS = ["u64", "i64", "u32", "i32"]


@dataclass
class Case:
    text: str
    arguments: dict
    """Of the kernel `main`. Those whose names start with `out` are written."""

    def expected(self):
        """The written arrays, and whether an index was out of bounds."""
        from fuzz import oracle

        return oracle.run(self)

    def stages_among(self, stages):
        """Those to read back from their text, and to interpret."""
        return stages

    def __repr__(self):
        return f"\n{self.text}\n{self.arguments}"


def cases():
    return st.randoms(use_true_random=False).map(generate)


def generate(rng, floats=False):
    """With `floats`, its arrays and variables are all floats."""
    names = ["f32"] * 4 + ["f64"] * 3 + ["f16", "bf16"] if floats else [*DTYPES, *_WORDS]
    first = rng.choice(names)
    types = [first, *(first if floats and rng.random() < 0.6 else rng.choice(names) for _ in "ab")]
    return _Generator(rng).case(types)


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Generator(Expressions):
    def __init__(self, rng):
        super().__init__(rng)
        self.count = 0
        self.atomic = None

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def block(self, scope, size, depth, exits):
        """`exits` makes the text of each jump that may stand here."""
        return [line for _ in range(size) for line in self.statement(scope, depth, exits)]

    def statement(self, scope, depth, exits):
        rng, way = self.rng, self.rng.randrange(12)
        places = list((scope.variables | scope.own).items())
        if way in (2, 3, 4) and places:
            place, type_ = rng.choice(places)
            operators = ["", "+", "-", "*", "^", ">>"]
            operator = rng.choice(
                operators[: 6 if type_ in INTEGERS else 4 if type_ in FLOATS else 1]
            )
            return [f"{place} {operator}= {self.any(scope, type_, 2)}"]
        if way in (5, 6) and depth:
            lines = []
            for keyword in ["if", "elif", "else"][: rng.randrange(1, 4)]:
                test = "" if keyword == "else" else f" {self.any(scope, 'bool', 2)}"
                body = self.block(scope.nested(), 1, depth - 1, exits)
                jump = (
                    [rng.choice(exits)(scope)]
                    if keyword == "if" and exits and self.chance(0.5)
                    else []
                )
                lines += [f"{keyword}{test}:", *_indented(body + jump)]
            return lines
        if way in (7, 8) and depth:
            return self.loop(scope, depth, [e for e in exits if e is not _continue])
        if way == 9 and self.atomic:
            name, type_ = self.atomic
            return [f"{name}(out_total[{self.index(scope, '3', 1)}], {self.any(scope, type_, 1)})"]
        type_, name = rng.choice(scope.types), self.fresh("v")
        if way == 10:
            scope.arrays[name] = type_, ["3"]
            store = f"{name}[{self.index(scope, '3', 1)}] = {self.any(scope, type_, 1)}"
            return [f"{name} = local({type_}, 3)", store]
        if way == 1 and scope.arrays and scope.ints and self.chance(0.6):
            return self.neighbours(scope, name)
        if way == 11 and type_ in INTEGERS:
            pair = rng.choice(["divmod", "mul_wide", "add_carry", "sub_borrow"])
            line = f"{name}, {name}b = {pair}({self.any(scope, type_, 1)}, {self.any(scope, type_, 1)})"
            scope.variables[f"{name}b"] = type_
        else:
            line = f"{name} = {self.any(scope, type_, 2)}"
        scope.variables[name] = type_
        return [line]

    def neighbours(self, scope, name):
        """Loads of one chunk, some guarded and some perhaps out of bounds."""
        rng, array = self.rng, self.rng.choice(list(scope.arrays))
        (type_, axes), width = scope.arrays[array], rng.choice([2, 4, 4, 8])
        leading = "".join(f"{self.index(scope, size, 0)}, " for size in axes[:-1])
        start = f"({self.weak(scope, 1)}) * {width} + {rng.choice([0, 0, 0, width, 1])}"
        guard = rng.choice(
            [
                "0 <= {0} < {1}",
                "0 <= {0} < {1}",
                f"0 <= {start} and {start} + {width} <= {{1}}",
                "True",
            ]
        )
        lines = [f"{name} = u64(1)"]
        for k in range(width):
            at = f"int({start} + {k})"
            lines += [
                f"if {guard.format(at, axes[-1])}:",
                f"    {name} = {name} * 31 + u64({array}[{leading}{at}])",
            ]
        scope.variables[name] = "u64"
        return lines if type_ != "bf16" else lines[:1]

    def loop(self, scope, depth, exits):
        rng, inner, name, way = self.rng, scope.nested(), self.fresh("k"), self.rng.randrange(5)
        ranges = [
            "3",
            "-1, 2",
            "4, 0, -2",
            f"{self.weak(scope)} % 4",
            f"{self.weak(scope)} % 3, 5, 2",
        ]
        head, first = [f"for {name} in range({rng.choice(ranges)}):"], []
        if way == 2:
            head = [f"for {name} in unroll(range(2)):"]
        elif way == 3:
            head = [f"{name} = 0", f"while {name} < 3 and {self.any(scope, 'bool', 1)}:"]
            first = [f"{name} += 1"]
        elif way == 4 and self.chance(0.5):
            nests = [f"ndrange({self.weak(scope)} % 3, (-1, 1))", "unroll(ndrange((1, 3), 2))"]
            head = [f"for {name}, {name}b in {rng.choice(nests)}:"]
            inner.ints.append(f"{name}b")
        inner.ints.append(name)
        body = self.block(inner, rng.randrange(1, 3), depth - 1, [*exits, _break, _continue])
        return [*head, *_indented(first + body)]

    def function(self, outer):
        rng, name = self.rng, self.fresh("f")
        types, result = [rng.choice(outer.types) for _ in "ab"], rng.choice(outer.types)
        scope = outer.nested()
        scope.variables = dict(zip("ab", types, strict=True))

        def leave(where):
            return f"return {self.any(where, result, 2)}"

        body = [*self.block(scope, rng.randrange(3), 1, [leave]), leave(scope)]
        outer.functions[name] = types, result
        return [f"def {name}(a: {types[0]}, b: {types[1]}) -> {result}:", *_indented(body), ""]

    def data(self, type_, shape):
        most = 23 if type_ in FLOATS else 7
        numbers = [self.number(type_) for _ in range(min(int(np.prod(shape)), most))]
        values = [
            text == "True" if type_ == "bool" else float(text) if type_ in FLOATS else int(text)
            for text in numbers
        ]
        return np.resize(np.array(values, DTYPES[type_]), shape)

    def case(self, types):
        rng, scope = self.rng, Scope(types)
        lines = []
        if self.chance(0.2):
            type_, size = rng.choice(scope.types), rng.choice([3, 40])
            entries = [self.number(type_) for _ in range(5)] * 8
            lines.append(f"TABLE: {type_}[{size}] = [{', '.join(entries[:size])}]")
            scope.arrays["TABLE"] = type_, [str(size)]
        for _ in range(rng.randrange(3)):
            lines += self.function(scope)

        form = rng.choice(["line", "line", "plane", "groups"])
        sizes = {"n": rng.choice([1, 2, 5, 8, 19])}
        if form == "plane":
            sizes = {"h": rng.choice([1, 2, 3]), "w": rng.choice([1, 3, 4, 8, 16])}
        axes, shape = list(sizes), tuple(sizes.values())
        scope.position = dict(zip(axes, "ij", strict=False))
        scope.ints += [*scope.position.values(), *axes]
        params, arguments = [], {}

        def declare(name, type_, annotation, shape):
            params.append(f"{name}: {annotation}")
            arguments[name] = self.data(type_, shape)[()]

        for name, type_ in zip("xy", scope.types, strict=False):
            declare(name, type_, f"{type_}[{', '.join(axes)}]", shape)
            scope.arrays[name] = type_, axes
        scope.variables["s"] = rng.choice(scope.types)
        declare("s", scope.variables["s"], scope.variables["s"], ())
        for name in ["out", "out_more"][: rng.randrange(1, 3)]:
            type_, kind = rng.choice(scope.types), rng.choice(["Out", "InOut"])
            declare(name, type_, f"{kind}[{type_}[{', '.join(axes)}]]", shape)
            at = [f"{n} - 1 - {k}" if self.chance(0.15) else k for n, k in scope.position.items()]
            scope.own[f"{name}[{', '.join(at)}]"] = type_
        if self.chance(0.3):
            type_ = rng.choice(["u32", "i32", "u64", "i64"])
            names = ["add", "sub", "xor", "or", "min", "max"]
            self.atomic = f"atomic_{rng.choice(names)}", type_
            declare("out_total", type_, f"InOut[{type_}[3]]", (3,))
        if form != "plane" and self.chance(0.25):
            type_, width = rng.choice(scope.types), rng.choice([2, 4, 8])
            flat = self.chance(0.5)
            wide_axes, wide_shape = (
                (f"n * {width}", (shape[0] * width,)) if flat else (f"n, {width}", (*shape, width))
            )
            declare("out_wide", type_, f"InOut[{type_}[{wide_axes}]]", wide_shape)
            at = f"i * {width} + " if flat else "i, "
            scope.own |= {f"out_wide[{at}{k}]": type_ for k in range(width)}
        # A loop cannot assign a kernel's scalar, so it gets a copy.
        scope.scalars = scope.variables
        scope.variables = {"v0": scope.variables["s"]}
        lines += [f"@kernel(workgroup={GROUP})" if form == "groups" else "@kernel"]
        lines += [f"def main({', '.join(params)}):"]
        loops = self.steps if self.chance(0.3) else self.grid
        body = self.groups(scope) if form == "groups" else loops(scope)
        return Case("\n".join([*lines, *_indented(body), ""]), arguments)

    def lane(self, scope):
        body = self.block(scope, self.rng.randrange(4), 2, [_continue])
        # Every variable reaches a result, so that none is dead.
        (place, type_), *_ = scope.own.items()
        value = self.any(scope, type_, 2)
        for name, source in scope.variables.items():
            used = self.cast(name, source, type_)
            if type_ not in FLOATS:
                value = f"{value} ^ {used}"
            elif self.chance(0.5):
                value = f"({value} if {self.cast(name, source, 'bool')} else {used})"
            else:
                value = f"({value} - {used})"
        rest = [f"{other} = {self.any(scope, t, 1)}" for other, t in list(scope.own.items())[1:]]
        return [*body, f"{place} = {value}", *rest]

    def grid(self, scope):
        head = f"for {', '.join(scope.position.values())} in grid({', '.join(scope.position)}):"
        return [head, *_indented(["v0 = s", *self.lane(scope)])]

    def collectives(self, scope, alone):
        lines = []
        for _ in range(self.rng.randrange(3)):
            type_, name = self.rng.choice(scope.types), self.fresh("v")
            ops = ["any", "all"] if type_ == "bool" else ["sum", "scan", "min", "max"]
            op, value = self.rng.choice([*ops, "broadcast"]), self.any(alone, type_, 1)
            lane = f", g % {GROUP}" if op == "broadcast" else ""
            lines.append(f"{name} = group_{op}({value}{lane})")
            scope.variables[name] = type_
        return lines

    def steps(self, scope):
        """Parallel loops in a serial one, with the host's own work between them."""
        rng, host = self.rng, Scope(scope.types, ints=[*scope.position, "step"])
        host.variables = dict(scope.scalars)
        scope.ints.append("step")

        def part():
            way, test = rng.randrange(5), f"if {self.any(host, 'bool', 1)}:"
            if way == 0:
                return [test, f"    {rng.choice(['break', 'continue'])}"]
            if way == 1:
                return [test, *_indented(self.grid(scope.nested()))]
            return [f"s = {self.any(host, host.variables['s'], 2)}"]

        axis = next(iter(scope.position))
        bounds = rng.choice(["3", f"{axis} % 3", "2, -1, -2", f"{axis}, 4"])
        body = [*part(), *self.grid(scope.nested()), *part()]
        return [f"for step in range({bounds}):", *_indented(body)]

    def groups(self, scope):
        type_, alone = self.rng.choice(scope.types), scope.nested()
        alone.own, alone.position = {}, {}
        body = ["t = local_id()", f"i = g * {GROUP} + t", "v0 = s"]
        body += [f"if {self.any(alone, 'bool', 1)}:", f"    tile[t] = {self.any(alone, type_, 2)}"]
        scope.arrays["tile"] = type_, [str(GROUP)]
        scope.ints += ["t", "g"]
        body += [
            "barrier()",
            *self.collectives(scope, alone),
            "if i < n:",
            *_indented(self.lane(scope)),
        ]
        return [
            f"tile = shared({type_}, {GROUP})",
            f"for g in groups(cdiv(n, {GROUP})):",
            *_indented(body),
        ]


def _break(_):
    return "break"


def _continue(_):
    return "continue"
