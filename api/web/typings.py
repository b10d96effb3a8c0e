"""Writes the module's TypeScript declarations."""

import json
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any

from lanewise.base.source import printable
from lanewise.ir.types import SCALARS, holds
from lanewise.web.type_names import STRUCT_PREFIX, Json, layout_of

_TYPED = [
    name for name, t in SCALARS.items() if not t.parts and name not in ("bool", "f16", "bf16")
]
_LONGEST_TUPLE = 4
_INHERITED = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable"}
    | {"toLocaleString", "toString", "valueOf"}
)


class Form(Enum):
    """What a call is given, which decides what it returns."""

    SCALARS = auto()
    ARRAYS = auto()
    BUFFERS = auto()


def struct_symbols(structs: Iterable[str]) -> dict[str, str]:
    """What the module calls each struct inside itself. No name of its own ends with a `$`."""
    return {key: f"{key}$" if _is_plain(key) else f"$struct{k}" for k, key in enumerate(structs)}


class Declarations:
    """Spells the manifest's structs and exports in TypeScript."""

    def __init__(self, structs: dict[str, Json]) -> None:
        self._structs = structs
        self._symbols = {STRUCT_PREFIX + k: x for k, x in struct_symbols(structs).items()}

    def structs(self) -> Iterator[str]:
        """For each: the objects that come back, those that are taken, and its arrays."""
        for struct, symbol in zip(self._structs.values(), self._symbols.values(), strict=True):
            given, taken, views = [], [], []
            for field in struct["fields"]:
                name, type_, element = field["name"], field["type"], layout_of(field["type"])[0]
                given.append(_property(name, self._unpacked(type_), True))
                taken.append(_property(name, self._scalar(type_, True), "default" not in field))
                views += [_property(name, _array(element), True)] if element in SCALARS else []
            array = f"StructArray<{symbol}, Input, {{ {'; '.join(views)} }}>"
            lines = [
                *([_comment(struct["doc"].strip().splitlines())] if struct["doc"] else []),
                f"interface {symbol} {{ {'; '.join(given)} }}",
                f"declare namespace {symbol} {{",
                f"  interface Input {{ {'; '.join(taken)} }}",
                f"  type Array = {array};",
                "}",
                f"declare const {symbol}: Struct<{symbol}, {symbol}.Input, {symbol}.Array>;",
            ]
            yield "\n".join(lines)

    def function(self, symbol: str, export: Json) -> Iterator[str]:
        """One overload for each variant, form, and number of positional arguments."""
        signature = export["variants"][0]["signature"]
        comment = _comment([signature, "", *export["doc"].strip().splitlines()])
        for call in export["variants"]:
            for form in Form:
                if form is not Form.SCALARS or call["kind"] == "function":
                    result = self._result(call, form)
                    for positional in range(len(call["parameters"]), -1, -1):
                        listed = self._listed(call, positional, form)
                        yield comment
                        yield f"declare function {symbol}({listed}): Promise<{result}>;"

    def _listed(self, call: Json, positional: int, form: Form) -> str:
        parameters = call["parameters"]
        listed = [
            f"{_label(p['name'], k)}: {self._argument(call, p, form)}"
            + ("" if _is_needed(p) else " | undefined")
            for k, p in enumerate(parameters[:positional])
        ]
        rest = parameters[positional:]
        keywords = [
            _property(p["name"], self._argument(call, p, form), _is_needed(p)) for p in rest
        ]
        keywords += [_property(x, "Integer") for x in call["dimensions"] if x.isidentifier()]
        keywords += [_property(name, f'"{type_}"') for name, type_ in call["types"].items()]
        if keywords:
            optional = "" if any(map(_is_needed, rest)) else "?"
            listed.append(f"keywords{optional}: {{ {'; '.join(keywords)} }}")
        return ", ".join(listed)

    def _scalar(self, type_: Any, may_be_typed: bool = False) -> str:
        """One value as a call takes it. To a function, a typed array is many of them."""
        if isinstance(type_, str):
            if type_ in self._symbols:
                return f"{self._symbols[type_]}.Input"
            return {"b": "boolean", "f": "number"}.get(SCALARS[type_].kind, "Integer")
        if "wide" in type_:
            return "Integer"
        if "tuple" in type_:
            return f"readonly [{', '.join(self._scalar(x, may_be_typed) for x in type_['tuple'])}]"
        inner, element = type_.get("vector") or type_["items"], layout_of(type_)[0]
        item = self._scalar(inner, may_be_typed)
        if not may_be_typed:
            return f"readonly {_repeated(item, type_['size'])}"
        # TypeScript infers no length for a list that is made in a callback or kept in a variable.
        forms = [f"readonly ({item})[]"]
        forms += [] if isinstance(inner, str) else [f"readonly {self._scalar(element)}[]"]
        return " | ".join(forms + ([_array(element)] if element in _TYPED else []))

    def _unpacked(self, type_: Any) -> str:
        """One value as it comes back."""
        if isinstance(type_, dict):
            inner = self._unpacked(type_.get("vector") or type_["items"])
            return "bigint" if "wide" in type_ else _repeated(inner, type_["size"])
        if type_ in self._symbols:
            return self._symbols[type_]
        is_big = SCALARS[type_].is_integer and SCALARS[type_].bits == 64
        return "bigint" if is_big else "boolean" if type_ == "bool" else "number"

    def _data(self, type_: Any, p: Json, form: Form) -> str:
        if isinstance(type_, dict) and "tuple" in type_:
            items = (self._data(item, p, form) for item in type_["tuple"])
            return f"readonly [{', '.join(items)}]"
        (element, is_wide), is_written = layout_of(type_), p["kind"].endswith("Out")
        forms = [f"{self._symbols[element]}.Array" if element in self._symbols else _array(element)]
        forms += ["GPUBuffer"] if form is Form.BUFFERS else []
        forms += ["Uint8ClampedArray"] if element == "u8" else []
        if "wide" in p or is_wide:
            forms += [] if is_written else ["Nested<Integer>"]
        elif not is_written:
            # An array that chooses a type variable must lead to its own overload.
            if "variable" not in p and element in SCALARS:
                forms += (_array(t) for t in _TYPED if holds(SCALARS[element], SCALARS[t]))
            forms.append(f"Nested<{self._scalar(element)}>")
        shaped = f"Shaped<{' | '.join(dict.fromkeys(forms))}>"
        return f"{shaped} | {self._scalar(type_)}" if p["kind"] == "scalar" else shaped

    def _argument(self, call: Json, p: Json, form: Form) -> str:
        if p["kind"] == "scalar" and (call["kind"] != "function" or form is Form.SCALARS):
            is_matrix = isinstance(p["type"], dict) and "items" in p["type"]
            return self._scalar(p["type"], is_matrix and call["kind"] != "function")
        return "undefined" if form is Form.SCALARS else self._data(p["type"], p, form)

    def _result(self, call: Json, form: Form) -> str:
        def of(type_: Any, is_scalar: bool = False) -> str:
            if isinstance(type_, dict) and "tuple" in type_:
                return f"[{', '.join(map(of, type_['tuple']))}]"
            if form is Form.BUFFERS:
                return "Result<GPUBuffer>"
            if is_scalar or (form is Form.SCALARS and (isinstance(type_, str) or "wide" in type_)):
                return self._unpacked(type_)
            symbol = self._symbols.get(element := layout_of(type_)[0])
            return f"{symbol}.Array" if symbol else f"Result<{_array(element)}>"

        def of_graph(tree: Any) -> str:
            if isinstance(tree, list):
                return f"[{', '.join(map(of_graph, tree))}]"
            array = None if tree is None else call["arrays"][tree]
            return of(array["type"], not array["shape"]) if array else "void"

        if call["kind"] != "kernel":
            return of(call["result"]) if call["kind"] == "function" else of_graph(call["results"])
        results = [of(p["type"]) for p in call["parameters"] if p["kind"] == "Out"]
        return f"[{', '.join(results)}]" if results[1:] else results[0] if results else "void"


def _comment(text: Iterable[str]) -> str:
    # A backslash keeps a user's text from closing the comment or starting a tag.
    lines = (printable(line.strip()).replace("*/", "*\\/").replace("@", "\\@") for line in text)
    return "\n".join(["/**", *(f" * {line}".rstrip() for line in lines), " */"])


def _repeated(item: str, count: int) -> str:
    return f"[{', '.join([item] * count)}]" if count <= _LONGEST_TUPLE else f"({item})[]"


def _is_needed(parameter: Json) -> bool:
    return parameter["kind"] != "Out" and "default" not in parameter


def _is_plain(name: str) -> bool:
    """Whether `name` is an ASCII identifier. TypeScript's support for other letters varies."""
    return name.isascii() and name.isidentifier()


def _label(name: str, position: int) -> str:
    """Names a positional parameter. The underscore avoids JavaScript's reserved words."""
    return f"{name}_" if _is_plain(name) else f"${position}"


def _property(name: str, type_: str, is_needed: bool = False) -> str:
    if name in _INHERITED and not is_needed:
        # An object that leaves the keyword out still inherits a method of this name.
        type_ += " | Function"
    return f"{name if _is_plain(name) else json.dumps(name)}{'' if is_needed else '?'}: {type_}"


def _array(name: str) -> str:
    type_ = SCALARS[name]
    if type_.kind == "f" and type_.bits > 16:
        return f"Float{type_.bits}Array"
    big = "Big" if type_.bits == 64 else ""
    return f"{big}{'Int' if type_.kind == 'i' else 'Uint'}{type_.bits}Array"
