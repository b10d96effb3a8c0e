"""How the manifest spells types and numbers."""

import json
from typing import Any, TypeAlias

import numpy as np

from lanewise.ir.parts import in_parts
from lanewise.ir.types import Scalar, Struct, Type, Vector, axes_of, is_tuple, stored

Json: TypeAlias = dict[str, Any]

STRUCT_PREFIX = "struct "


def number(value: Any) -> Any:
    """Writes a number as text that JavaScript's `BigInt` or `Number` reads exactly."""
    if isinstance(value, tuple):
        return list(map(number, value))
    value = value.item() if isinstance(value, np.generic) else value
    return json.dumps(value if isinstance(value, float) else int(value))


def added_axes(type_: Type) -> list[int]:
    """The last axes of an array of these, which has one for the parts of a compound scalar."""
    core, axes = axes_of(type_)
    return [*axes, len(core.items)] if isinstance(core, Scalar) and core.parts else [*axes]


def layout_of(type_: Any) -> tuple[str, bool]:
    """The element of an array of a type of the manifest, and whether it is a wide one's word."""
    if isinstance(type_, str):
        return type_, False
    return layout_of(type_["items"]) if "items" in type_ else (type_["vector"], "wide" in type_)


class TypeNames:
    """Spells types, and lists the structs that it meets."""

    def __init__(self) -> None:
        self.structs: dict[str, Json] = {}
        self.has_aggregates = False
        """Whether it has spelt a type that version 1 of the manifest lacks."""
        self._keys: dict[tuple[Struct, str], str] = {}

    def of(self, type_: Type) -> Any:
        if is_tuple(type_):
            return {"tuple": list(map(self.of, type_.items))}
        if isinstance(type_, Scalar):
            if not type_.parts:
                return str(stored(type_))
            wide = {"wide": type_.name} if type_.is_wide else {}
            return {"vector": str(type_.plain), "size": len(type_.items)} | wide
        if isinstance(type_, Vector) and not type_.element.parts:
            return {"vector": self.of(type_.element), "size": type_.size}
        self.has_aggregates = True
        if isinstance(type_, Struct):
            return STRUCT_PREFIX + self._key(type_)
        return {"items": self.of(type_.items[0]), "size": len(type_.items)}

    def element(self, type_: Type) -> Any:
        """What an array of these holds, along its `added_axes`."""
        core = axes_of(type_)[0]
        return self.of(core.plain if isinstance(core, Scalar) else core)

    def _key(self, struct: Struct) -> str:
        """Its name, with a suffix if another struct has that."""
        fields = [self._field(struct, *x) for x in zip(struct.fields, struct.items, strict=True)]
        identity = struct, json.dumps(fields)  # its defaults count too
        if identity not in self._keys:
            key = self._keys[identity] = distinct(struct.name, self.structs)
            self.structs[key] = {
                "name": struct.name,
                "doc": getattr(struct.definition, "doc", None) or "",
                "bytes": struct.dtype.itemsize,
                "layout": _layout(struct),
                "fields": fields,
            }
        return self._keys[identity]

    def _field(self, struct: Struct, name: str, type_: Type) -> Json:
        places: Any = struct.dtype.fields
        found = {"name": name, "type": self.of(type_), "offset": places[name][1]}
        if name in struct.defaults:
            found["default"] = number(in_parts(type_, struct.defaults[name]))
        return found


def distinct(name: str, taken: Any) -> str:
    names = (f"{name}_{k}" if k > 1 else name for k in range(1, len(taken) + 2))
    return next(each for each in names if each not in taken)


def _layout(type_: Type) -> str:
    """Equal for two types whose bytes mean the same."""
    core, axes = axes_of(stored(type_))
    shape = str(list(axes)) if axes else ""
    if isinstance(core, Scalar):
        return f"{core}{shape}"
    fields = map("{}: {}".format, core.fields, map(_layout, core.items))
    return f"({', '.join(fields)}){shape}"
