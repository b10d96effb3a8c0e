"""Where a variable's value is kept: one cell, and one more for each copy that `widths` asks for.

An unsigned variable that is also assigned `int`s has cells for its `Sign` instead.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product

from lanewise.base.source import Span
from lanewise.frontend.values import places
from lanewise.frontend.values.conversions import convert, fits
from lanewise.frontend.values.kinds import (
    Literal,
    Pack,
    Sign,
    Typed,
    Value,
    WeakRead,
    is_weak,
    type_of,
)
from lanewise.frontend.values.signs import NO_SIGN, can_hold_ints, may_be_int, sign_of
from lanewise.frontend.values.widths import Place, Widths, copy_type
from lanewise.ir.builder import Builder, named
from lanewise.ir.nodes import Inst, Space, Var, constant, parameter
from lanewise.ir.types import BOOL, C64, F32, INT, Scalar, Type, axes_of, is_tuple, stored

Path = tuple[int, ...]
"""The position of a scalar in a variable: empty, if the variable is a scalar."""
Source = Inst | Var
WEAK_TYPES = (INT, F32, C64)
"""The types that a weak variable may have. Each holds the values of those before it."""


@dataclass(slots=True)
class Cell:
    """An IR variable. If it is assigned only once, `value` holds that value and is read instead."""

    var: Var
    value: Inst | None = None

    @property
    def source(self) -> Source:
        return self.value or self.var


class Cells:
    """The cells of one variable of one type."""

    def __init__(self, key: Hashable, name: str, type_: Type, widths: Widths, weak: bool) -> None:
        """`weak` says that no assignment is known to decide the variable's type."""
        self.main = Cell(Var(name, stored(type_)))
        self.was_taken_for_weak = False
        """Whether code was built on the variable being weak, and must be checked again if not."""
        self._key, self._name, self._type, self._widths = key, name, type_, widths
        self._literal: Literal | None = None
        self._weak = {
            path: scalar
            for path, scalar in (_components(type_) if weak else ())
            if scalar in WEAK_TYPES and self._place(path) not in widths.strong
        }
        self._copies: dict[tuple[Path, Scalar], Cell] = {}
        for path, default in self._weak.items():
            copies = widths.copies(self._place(path), default)
            for copy in (copy for copy in copies if copy is not default):
                suffix = [str(copy)] if len(copies) > 1 else []
                label = "_".join([name, *map(str, path), *suffix])
                self._copies[path, copy] = Cell(Var(label, copy_type(copy)))
            self.was_taken_for_weak |= copies != [default]
        self._is_int: dict[Path, Cell] = {}
        self._is_negative: dict[Path, Cell] = {}
        for path, _ in _scalars(type_):
            if self._place(path) in widths.holds_ints:
                self._is_int[path] = Cell(Var(f"{name}_is_int", BOOL))
            if widths.holds_ints.get(self._place(path)):
                self._is_negative[path] = Cell(Var(f"{name}_is_negative", BOOL))

    def _place(self, path: Path) -> Place:
        return self._key, self._name, self._type, path

    @property
    def has_copies(self) -> bool:
        return bool(self._copies)

    def stop_being_weak(self) -> None:
        self._weak, self._copies = {}, {}

    def snapshot(self, b: Builder) -> Mapping[Source, Inst]:
        """Reads every cell here, since the variable may change before its value is used."""
        cells = [self.main, *self._copies.values()]
        cells += [*self._is_int.values(), *self._is_negative.values()]
        return {cell.source: cell.value or b.get(cell.var) for cell in cells}

    def read(self, b: Builder, fetch: Callable[[Source], Inst], adapts: bool = False) -> Value:
        """Gives the variable's value. `fetch` gives the contents of one cell."""
        if self._literal and not fits(self._literal):
            return self._literal
        self.was_taken_for_weak |= bool(self._weak) and not adapts
        return self._item(b, (), self._type, fetch, adapts and () in self._weak)

    def _item(
        self, b: Builder, path: Path, type_: Type, fetch: Callable[[Source], Inst], adapts: bool
    ) -> Value:
        if not isinstance(type_, Scalar) and self._is_kept_apart(type_):
            items = (self._item(b, (*path, k), x, fetch, adapts) for k, x in enumerate(type_.items))
            return Pack(tuple(items), type(type_))
        main, place = self.main.source, self._place(path)
        extracted = reduce(b.extract, path, fetch(main)) if path else None
        if path not in self._weak:
            return Typed(extracted or fetch(main), type_, sign=self._sign(path, fetch))
        default = self._weak[path]
        others = {copy: cell.source for (at, copy), cell in self._copies.items() if at == path}

        def get(copy: Scalar) -> Inst:
            if copy not in self._widths.copies(place, default):
                # A placeholder: this copy does not exist until the next round of checking.
                return parameter(copy_type(copy), self._name)
            return fetch(others[copy]) if copy in others else extracted or fetch(main)

        read = self._widths.reader(place, default, get)
        is_float, is_complex = default is not INT, default is C64
        return WeakRead(self._widths, place, is_float, read, adapts, self._literal, is_complex)

    def _is_kept_apart(self, type_: Type) -> bool:
        return is_tuple(type_) or (bool(self._weak) and not is_tuple(self._type))

    def _sign(self, path: Path, fetch: Callable[[Source], Inst]) -> Sign | None:
        known = self._widths.holds_ints.get(self._place(path))
        if known is None:
            return None

        def get(cells: dict[Path, Cell]) -> Inst:
            # A cell that this round has found to be needed does not exist until the next.
            return fetch(cells[path].source) if path in cells else parameter(BOOL, self._name)

        return Sign(get(self._is_int), get(self._is_negative) if known else NO_SIGN.is_negative)

    def write(self, b: Builder, value: Value, for_good: bool, keeps_sign: bool) -> None:
        """Assigns `value`. `for_good` says that this is the only assignment, and always happens.

        Without `keeps_sign`, an unsigned type wraps a negative `int` for good.
        """
        if for_good and isinstance(value, Literal) and () in self._weak:
            self._literal = value
            if not fits(value):
                return  # the name stands for the literal, which takes the type that it meets
        results: list[tuple[Cell, Inst]] = []
        value = self._compute_copies(b, (), self._type, value, results)
        converted = convert(b, value, self._type, f"`{self._name}`")
        results.append((self.main, converted))
        for path, scalar in _scalars(self._type):
            if can_hold_ints(scalar):
                item = reduce(_item_at, path, value) if keeps_sign else Typed(converted, scalar)
                results += self._compute_sign(b, path, item, converted)
        for cell, inst in results:
            if for_good:
                cell.value = named(inst, cell.var.name)
            else:
                b.set(cell.var, inst)

    def _compute_sign(
        self, b: Builder, path: Path, value: Value, converted: Inst
    ) -> list[tuple[Cell, Inst]]:
        sign = NO_SIGN
        if may_be_int(value):
            sign = sign_of(b, value, reduce(b.extract, path, converted))
            self._widths.note_int(self._place(path), sign.is_negative is not NO_SIGN.is_negative)
        flags = (self._is_int, sign.is_int), (self._is_negative, sign.is_negative)
        return [(cells[path], flag) for cells, flag in flags if path in cells]

    def _compute_copies(
        self, b: Builder, path: Path, type_: Type, value: Value, results: list[tuple[Cell, Inst]]
    ) -> Value:
        """Adds the new value of each copy to `results`, and gives the value for the main cell."""
        if not isinstance(type_, Scalar) and isinstance(value, Pack) and self._is_kept_apart(type_):
            if len(value.items) != len(type_.items):
                return value
            pairs = enumerate(zip(type_.items, value.items, strict=True))
            items = (self._compute_copies(b, (*path, k), *pair, results) for k, pair in pairs)
            return Pack(tuple(items), value.form)
        if path not in self._weak:
            return value
        default, place = self._weak[path], self._place(path)
        if not is_weak(value) or type_of(value) not in WEAK_TYPES[: WEAK_TYPES.index(default) + 1]:
            self._widths.note_strong(place)
            return value
        computed = self._widths.compute(b, place, default, value)
        main = computed.pop(default, constant(stored(default), 0))
        results += [(self._copies[path, copy], inst) for copy, inst in computed.items()]
        return Typed(main, default)


class CellsInMemory(Cells):
    """A variable that is kept in a `local` array, so that a computed index can reach its items."""

    def __init__(self, key: Hashable, name: str, type_: Type, widths: Widths, span: Span) -> None:
        super().__init__(key, name, type_, widths, weak=False)
        self._array = places.new_array(name, type_, (), Space.PRIVATE, True, span)

    def snapshot(self, b: Builder) -> Mapping[Source, Inst]:
        return {}

    def read(self, b: Builder, fetch: Callable[[Source], Inst], adapts: bool = False) -> Value:
        return self._array

    def write(self, b: Builder, value: Value, for_good: bool, keeps_sign: bool) -> None:
        places.fill(b, self._array, convert(b, value, self._type, f"`{self._name}`"))


def _item_at(value: Value, position: int) -> Value:
    return value.items[position] if isinstance(value, Pack) else value


def _scalars(type_: Type, path: Path = ()) -> Iterator[tuple[Path, Scalar]]:
    if isinstance(type_, Scalar):
        yield path, type_
    elif is_tuple(type_):
        for position, item in enumerate(type_.items):
            yield from _scalars(item, (*path, position))


def _components(type_: Type) -> Iterator[tuple[Path, Scalar]]:
    """Those that may be weak. In a tuple, a vector takes its type when the tuple is assigned."""
    if is_tuple(type_):
        return _scalars(type_)
    core, shape = axes_of(type_)
    return ((path, core) for path in product(*map(range, shape)) if isinstance(core, Scalar))
