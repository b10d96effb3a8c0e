"""Random race-free kernels over structs, vectors, matrices and fixed arrays."""

import random
from dataclasses import dataclass
from math import prod

import numpy as np

from fuzz import aggregate_oracle
from fuzz.programs import GROUP, Case

WORDS = ["u32", "i32", "u64", "i64"]
INTEGERS = ["u8", "i8", "u16", "i16", *WORDS]
NUMBERS = [*INTEGERS, "f16", "f32", "f32", "f64"]
ONLY_COPIED = ["c64", "u128"]
_MOST_SCALARS = 40


@dataclass(frozen=True)
class Many:
    """A vector, a matrix or a fixed array, as its items."""

    kind: str
    item: object
    size: int

    def __str__(self):
        if self.kind == "mat":
            return f"mat[{self.item.item}, {self.size}, {self.item.size}]"
        if self.kind == "vec":
            return f"vec{self.size}[{self.item}]"
        return f"{self.item}[{self.size}]"


@dataclass(frozen=True)
class Record:
    name: str
    fields: tuple

    def __str__(self):
        return self.name


class AggregateCase(Case):
    def expected(self):
        return aggregate_oracle.run(self), False

    def stages_among(self, stages):
        """The IR is long, so each program takes the first two stages and two others."""
        return stages[-2:] + random.Random(self.text).sample(stages[:-2], 2)


def _vector(element, size):
    return Many("vec", element, size)


def _matrix(element, rows, columns):
    return Many("mat", _vector(element, columns), rows)


def _core(type_):
    return _core(type_.item) if isinstance(type_, Many) else type_


def _axes(type_):
    return (type_.size, *_axes(type_.item)) if isinstance(type_, Many) else ()


def _count(type_):
    core = _core(type_)
    inner = sum(_count(t) for _, t in core.fields) if isinstance(core, Record) else 1
    return inner * prod(_axes(type_))


def _dtype(type_):
    core = _core(type_)
    if isinstance(core, Record):
        element = np.dtype([(name, _dtype(t)) for name, t in core.fields], align=True)
    else:
        element = aggregate_oracle.DTYPES[core]
    return np.dtype((element.base, _axes(type_) + element.shape))


def _indented(lines):
    return [f"    {line}" for line in lines]


def generate(rng):
    return _Generator(rng).case()


class _Generator:
    def __init__(self, rng):
        self.rng, self.count = rng, 0
        self.elements = [rng.choice(NUMBERS) for _ in range(rng.choice([1, 2, 4]))]
        self.structs, self.methods = [], []
        self.readable, self.writable, self.indices = {}, {}, []

    def chance(self, share):
        return self.rng.random() < share

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def type(self, may_be_fixed=True):
        rng, way, element = self.rng, self.rng.randrange(10), self.rng.choice(self.elements)
        if way < 2:
            return _vector(element, rng.randint(2, 4))
        if way == 2:
            return _matrix(element, rng.randint(2, 3), rng.randint(2, 4))
        if way < 5 and may_be_fixed:
            return Many("fixed", self.type(False), rng.choice([1, 2, 3, 5]))
        if way < 7 and self.structs:
            return rng.choice(self.structs)
        return rng.choice(["bool", *ONLY_COPIED]) if self.chance(0.15) else element

    def struct(self):
        fields = []
        for name in "abcde"[: self.rng.randint(1, 5)]:
            type_ = self.type()
            is_too_large = _count(type_) + sum(_count(t) for _, t in fields) > _MOST_SCALARS
            fields.append((name, self.rng.choice(self.elements) if is_too_large else type_))
        struct = Record(self.fresh("S"), tuple(fields))
        lines = [f"{name}: {type_}" for name, type_ in fields]
        if self.chance(0.5):
            name, result, given = self.fresh("method"), self.type(), self.type(False)
            # A method may change `self` only if it returns it.
            self.readable = self.writable = {"me": struct, "p": given}
            self.indices = ["k"]
            body = ["me = self", *self.block(2, 1), *self.uses(), f"return {self.value(result, 2)}"]
            lines += [f"def {name}(self, p: {given}, k: int) -> {result}:", *_indented(body)]
            self.methods.append((struct, name, given, result))
        self.structs.append(struct)
        return [f"class {struct}:", *_indented(lines), ""]

    def index(self, size):
        if self.chance(0.4):
            return str(self.rng.randrange(-size, size))
        return f"({self.rng.choice(self.indices)} + {self.rng.randrange(5)}) % {size}"

    def parts(self, text, type_):
        """`text`, and one way to each part of it."""
        yield text, type_
        if isinstance(type_, Record):
            for name, item in type_.fields:
                yield from self.parts(f"{text}.{name}", item)
        elif isinstance(type_, Many):
            yield from self.parts(f"{text}[{self.index(type_.size)}]", type_.item)
            if type_.kind == "mat":
                yield (
                    f"{text}[{self.index(type_.size)}, {self.index(type_.item.size)}]",
                    _core(type_),
                )
            if type_.kind == "vec":
                names = self.rng.sample("xyzw"[: type_.size], self.rng.randint(1, type_.size))
                chosen = _vector(type_.item, len(names)) if names[1:] else type_.item
                yield f"{text}.{''.join(names)}", chosen

    def places(self, roots):
        return [part for root in roots.items() for part in self.parts(*root)]

    def value(self, type_, depth):
        rng, way, core = self.rng, self.rng.randrange(10), _core(type_)
        places = self.places(self.readable)
        is_arithmetic = core in NUMBERS and getattr(type_, "kind", "") != "fixed"
        if depth and way == 0:
            first, second = (self.value(type_, depth - 1) for _ in "ab")
            return f"({first} if {self.value('bool', depth - 1)} else {second})"
        if depth and way == 1 and (found := [m for m in self.methods if m[3] == type_]):
            struct, name, given, _ = rng.choice(found)
            operands = f"{self.value(given, depth - 1)}, {rng.choice(self.indices)}"
            return f"{self.value(struct, depth - 1)}.{name}({operands})"
        if depth and way in (2, 3) and is_arithmetic:
            other = self.value(rng.choice([type_, core]), depth - 1)
            operator = rng.choice("+-*^" if core in INTEGERS else "+-*")
            return f"({self.value(type_, depth - 1)} {operator} {other})"
        if depth and way == 4 and is_arithmetic and core in WORDS:
            return self.product(type_, depth - 1)
        if depth and way == 5:  # a part of a value that is in no variable
            whole = rng.choice([self.type(), *self.structs])
            if found := [text for text, t in self.parts("", whole) if t == type_ and text]:
                return f"({self.value(whole, depth - 1)}){rng.choice(found)}"
        if way < 8 and (found := [text for text, t in places if t == type_]):
            return rng.choice(found)
        if type_ == "bool":
            element = rng.choice(self.elements)
            return f"({self.value(element, 0)} < {self.value(element, 0)})"
        if way < 9 and is_arithmetic:
            alike = [(x, t) for x, t in places if _core(t) in NUMBERS and _axes(t) == _axes(type_)]
            if found := [x for x, t in alike if getattr(t, "kind", "") != "fixed"]:
                return f"{core}({rng.choice(found)})"
        return self.built(type_, max(depth - 1, 0))

    def product(self, type_, depth):
        """Only of integers, whose sums are the same in any order."""
        core, axes, inner = _core(type_), _axes(type_), self.rng.randint(2, 3)
        left = _matrix(core, axes[0], inner) if axes else _vector(core, inner)
        right = _matrix(core, inner, axes[1]) if axes[1:] else _vector(core, inner)
        first, second = self.value(left, depth), self.value(right, depth)
        if axes[1:] and self.chance(0.5) and axes[1] < 4:
            return f"{self.value(_matrix(core, *axes[::-1]), depth)}.T"
        return f"({first} @ {second})" if axes else f"dot({first}, {second})"

    def built(self, type_, depth):
        if isinstance(type_, Record):
            fields = [f"{name}={self.value(t, depth)}" for name, t in type_.fields]
            return f"{type_}({', '.join(self.rng.sample(fields, len(fields)))})"
        if isinstance(type_, Many):
            items = ", ".join(self.value(type_.item, depth) for _ in range(type_.size))
            return f"[{items}]" if type_.kind == "fixed" else f"{type_}({items})"
        is_computed = type_ in NUMBERS and self.chance(0.4)
        return f"{type_}({self.rng.choice(self.indices) if is_computed else self.rng.randrange(9)})"

    def assignment(self, place, type_):
        is_arithmetic = _core(type_) in NUMBERS and getattr(type_, "kind", "") != "fixed"
        operator = self.rng.choice(["", "+", "-", "*"]) if is_arithmetic else ""
        return f"{place} {operator}= {self.value(type_, 2)}"

    def block(self, size, depth):
        return [line for _ in range(size) for line in self.statement(depth)]

    def statement(self, depth):
        rng, way = self.rng, self.rng.randrange(10)
        if way < 2 and depth:
            saved, name = (self.readable, self.writable, self.indices), self.fresh("k")
            head = f"if {self.value('bool', 1)}:"
            if way:
                head = f"for {name} in range({rng.choice(['2', f'{self.indices[0]} % 3'])}):"
                self.indices = [*self.indices, name]
            body = [*self.block(rng.randint(1, 2), depth - 1), *self.uses(saved[1])]
            self.readable, self.writable, self.indices = saved
            return [head, *_indented(body)]
        if way == 2:
            first, type_ = rng.choice(places := self.places(self.writable))
            second = rng.choice([text for text, t in places if t == type_])
            return [f"{first}, {second} = {second}, {first}"]
        if way < 7:
            return [self.assignment(*rng.choice(self.places(self.writable)))]
        name, type_ = self.fresh("v"), rng.choice([self.type(way != 7), *self.structs])
        if way == 7:
            lines, name = [f"{name} = local({type_}, 3)"], f"{name}[{self.indices[0]} % 3]"
            lines.append(self.assignment(name.replace(" % ", " * 2 % "), type_))
        else:
            lines = [f"{name} = {self.value(type_, 2)}"]
        self.readable, self.writable = self.readable | {name: type_}, self.writable | {name: type_}
        return lines

    def uses(self, older=()):
        """Reads each new variable, since a store that nothing reads is an error."""
        names = [name for name in self.writable if name not in older and "out" not in name]
        places = [x for x in self.places(self.writable) if "out" in x[0]]
        lines = []
        for name in names:
            text, type_ = self.rng.choice(list(self.parts(name, self.writable[name])))
            targets = [place for place, t in places if t == type_]
            lines.append(f"{self.rng.choice(targets) if targets else self.fresh('_')} = {text}")
        return lines

    def data(self, type_, *shape):
        array, rng = np.zeros(shape, _dtype(type_)), np.random.default_rng(self.count)
        self.count += 1

        def fill(part):
            for name in part.dtype.names or ():
                fill(part[name])
            if not part.dtype.names:
                most = 2**63 if part.dtype.kind in "ui" and self.chance(0.5) else 9
                part[...] = rng.integers(-most, most, part.shape).astype(part.dtype)

        fill(array)
        return array

    def side_by_side(self, struct):
        """A loop in which each field of a struct has a lane of its own."""
        self.indices, body = ["i", "j"], []
        for position, (name, type_) in enumerate(struct.fields):
            own = {f"out[i].{name}": type_}
            if isinstance(type_, Many) and position == 0:
                lanes, own = (
                    f"j >= 5 and j - 5 < {type_.size}",
                    {f"out[i].{name}[j - 5]": type_.item},
                )
            else:
                lanes = f"j == {position}"
            self.readable = self.inputs | own
            body += [f"if {lanes}:", f"    {self.assignment(*self.rng.choice(self.places(own)))}"]
        return ["for i, j in grid(n, 10):", *_indented(body)]

    def atomics(self, struct):
        self.indices, self.readable = ["i"], self.inputs
        lines = []
        for field, whole in struct.fields:
            usable = [x for x in self.parts(f"out[i % 2].{field}", whole) if _core(x[1]) in WORDS]
            if usable := [x for x in usable if getattr(x[1], "kind", "") != "fixed"]:
                place, type_ = self.rng.choice(usable)
                names = ["add", "xor"] + ["min", "max"] * _core(type_).endswith("32")
                lines.append(f"atomic_{self.rng.choice(names)}({place}, {self.value(type_, 1)})")
        return ["for i in grid(n):", *_indented(lines)] if lines else []

    def lane(self, own):
        self.readable, self.writable = self.readable | own, own
        last = [self.assignment(*self.rng.choice(self.places(own))) for _ in "ab"]
        return [*self.block(self.rng.randint(1, 4), 2), *last, *self.uses()]

    def case(self):
        rng = self.rng
        lines = [line for _ in range(rng.randint(1, 3)) for line in self.struct()]
        struct, given = self.structs[-1], rng.choice([*self.structs, self.type(False)])
        source, more = (rng.choice([*self.structs, self.type(False)]) for _ in "ab")
        given, source, more = (struct if t in ONLY_COPIED else t for t in (given, source, more))
        size = GROUP * rng.choice([1, 2, 5]) if self.chance(0.3) else rng.choice([2, 3, 9, 17])
        arguments = {"x": self.data(source, size), "s": self.data(given)[()]}
        arguments |= {"out": self.data(struct, size), "out_more": self.data(more, size)}
        params = f"x: {source}[n], s: {given}, out: InOut[{struct}[n]], out_more: Out[{more}[n]]"
        self.inputs = {"x[i]": source, "x[(i * 3 + 1) % n]": source, "s": given}
        self.indices, self.readable = ["i"], self.inputs
        own = {"out[i]": struct, "out_more[i]": more}
        if size % GROUP:
            body = ["for i in grid(n):", *_indented(self.lane(own))]
        else:
            held = rng.choice([struct, self.type(False)])
            first = [f"i = g * {GROUP} + local_id()"]
            first += [self.assignment(*rng.choice(self.places({f"tile[i % {GROUP}]": held})))]
            self.readable = self.inputs | {f"tile[(i + 1) % {GROUP}]": held}
            body = [f"tile = shared({held}, {GROUP})", f"for g in groups(n // {GROUP}):"]
            body += _indented([*first, "barrier()", *self.lane(own)])
        body += self.side_by_side(struct) if self.chance(0.5) else []
        body += self.atomics(struct) if self.chance(0.3) else []
        head = "@kernel" if size % GROUP else f"@kernel(workgroup={GROUP})"
        lines += [head, f"def main({params}):", *_indented(body), ""]
        return AggregateCase("\n".join(lines), arguments)
