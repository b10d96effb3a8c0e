"""Spells types, and declares the structs among them."""

from collections.abc import Iterator

from lanewise.ir.text.spelling import Namespace, literal, word
from lanewise.ir.types import IR_SCALARS, Fixed, Matrix, Struct, Tuple, Type, axes_of, stored


class TypeWords:
    """One serves a whole module."""

    def __init__(self) -> None:
        self._names = Namespace()
        for name in (*IR_SCALARS, "int", "None"):
            self._names.reserve(name, name)
        self._declarations: list[list[str]] = []
        self._known: dict[Type, str] = {}

    def of(self, type_: Type, in_heading: bool = False) -> str:
        """Defaults matter only to callers, so the headings must be spelled first."""
        if not isinstance(type_, Tuple) or not type_.items:
            return str(type_)
        if isinstance(type_, Struct):
            return self._known.get(type_) or self._declare(type_, in_heading)
        if isinstance(type_, Matrix):
            element, (rows, columns) = axes_of(type_)
            return f"mat[{element}, {rows}, {columns}]"
        if isinstance(type_, Fixed):
            return f"fixed[{self.of(type_.items[0], in_heading)}, {len(type_.items)}]"
        return f"tuple[{', '.join(self.of(item, in_heading) for item in type_.items)}]"

    def _declare(self, struct: Struct, in_heading: bool) -> str:
        lines = []
        for field, item in zip(struct.fields, struct.items, strict=True):
            has_default = in_heading and field in struct.defaults
            default = f" = {literal(struct.defaults[field])}" if has_default else ""
            lines.append(f"  {word(field)}: {self.of(item, in_heading)}{default}")
        name = self._known[struct] = self._names.of(struct, struct.name)
        self._known.setdefault(stored(struct), name)
        self._declarations.append([f"struct {name}:", *lines])
        return name

    def lines(self) -> Iterator[str]:
        return (line for lines in self._declarations for line in ("", *lines))
