"""How names, strings, numbers and attributes are written, for both the printer and the reader."""

import json
import re
from collections.abc import Hashable
from typing import Any

from lanewise.ir import signatures
from lanewise.ir.nodes import HIDDEN_ARGUMENTS, Buffer, Space
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.types import Scalar, Type

# Stored text starts with this. A later version must go on reading every earlier one at the frontend
# stage: it may add to the grammar and the ops, but a change of meaning needs a new number.
FORMAT, VERSION = "lanewise-ir", 1
HEADER = f"{FORMAT} {VERSION}"

# The keywords that the grammar does not also take as names.
RESERVED = frozenset({
    "def", "else", "for", "if", "in", "pass", "unchecked", "with", "tuple", "vec2", "vec3", "vec4",
    "Out", "InOut", "ReadOnce", "True", "False", "inf", "nan", "fixed", "mat",
})  # fmt: skip
SPACES = {
    "scratch": Space.STORAGE,
    "array": Space.STORAGE,
    "view": Space.STORAGE,
    "shared": Space.SHARED,
    "local": Space.PRIVATE,
    "table": Space.CONSTANT,
}
# The arguments that lowering adds, by the function that declares each.
HIDDEN = {argument.name: argument for argument in HIDDEN_ARGUMENTS}
RECIPROCALS = ("multiplier", "shift")

# What may follow `with`: fields of the node, with the values that go without saying.
FUNCTION_FIELDS = {"inline": False, "from_prelude": False}
VARIABLE_FIELDS = {"generated": False}
LOOP_FIELDS = {"workgroup": (), "width": 1, "most_groups": 0, "overwrites": frozenset()}
LOOP_FIELDS["label"] = 0
ACCESS_FIELDS = {"from_end": (), "reports_fault": False}
VIEW_FIELDS = {"parts_of": ""}
PRINT_FIELDS = {"wholes": ""}
ARGUMENT_FIELDS = {"key": "", "is_size": False}

_SUFFIXES = re.compile(r"(?:\.[0-9]+|\.shape\[[0-9]+\])*\Z")


def array_fields(keyword: str, slot: str) -> dict[str, Any]:
    fields: dict[str, Any] = {"writable": keyword != "table", "atomic": False, "holds_parts": False}
    if SPACES[keyword] is Space.STORAGE:
        fields |= {"slot": slot, "starts_as_zeros": keyword == "scratch", "is_read_once": False}
    return fields


def index_count(op: str, buffer: Buffer) -> int:
    """How many of a memory op's operands stand in brackets."""
    row = OPS[op]
    if signatures.indices in row.signature.operands:
        return buffer.rank
    return 2 if row.has(Trait.PART) else int(row.has(Trait.CHUNK))


def checkable(op: str, buffer: Buffer) -> range:
    """The axes whose index is checked unless it says `unchecked`."""
    return range(len(buffer.shape) if signatures.indices in OPS[op].signature.operands else 0)


def quoted(text: str, quote: str = '"') -> str:
    """`text` with JSON's escapes for all that is not plainly visible."""
    parts = (c if c.isprintable() and c not in '\\"' else json.dumps(c)[1:-1] for c in text)
    body = "".join(parts)
    return quote + (body if quote == '"' else body.replace(quote, f"\\u{ord(quote):04x}")) + quote


def unquoted(text: str) -> str:
    """Raises ValueError for a bad escape."""
    return str(json.loads(f'"{text[1:-1]}"', strict=False))


def word(name: str) -> str:
    first, *fields = name.split(".")
    is_plain = first.isidentifier() and all(_is_plain_field(field) for field in fields)
    return name if is_plain and name not in RESERVED else quoted(name, "`")


def _is_plain_field(name: str) -> bool:
    return name.isidentifier() and name != "shape"  # `x.shape[0]` is one word


def field_words(whole: Buffer, own_word: str) -> dict[Buffer, str]:
    """The arrays that an array of structs implies, such as `ps.x`."""
    paths = {x: x.name.removeprefix(whole.name).split(".")[1:] for x in whole.fields}
    return {
        field: ".".join([own_word, *(x if _is_plain_field(x) else quoted(x, "`") for x in path)])
        for field, path in paths.items()
    }


def hint(token: str) -> str:
    """The name that a token stands for, without the suffix that makes it unique."""
    stem = token[: token.rindex("`") + 1] if token[0] == "`" else _SUFFIXES.sub("", token)
    return unquoted(stem) if stem[0] == "`" else stem


def key_word(key: str) -> str:
    """An argument that a parameter implies, such as `pair.0` or `x.shape[1]`."""
    stem, dot, rest = key.partition(".")
    is_plain = all(x.isidentifier() or _SUFFIXES.match(f".{x}") for x in rest.split(".") if dot)
    return word(stem) + dot + rest if is_plain else word(key)


def literal(value: Any, type_: Type | None = None) -> str:
    """A float gets the fewest digits that give it back in `type_`."""
    if isinstance(value, tuple):
        types = (None,) * len(value) if isinstance(type_, Scalar | None) else type_.items
        return f"({', '.join(map(literal, value, types))}{',' * (len(value) == 1)})"
    if isinstance(value, complex):
        part = type_.real if isinstance(type_, Scalar) else None
        return f"<{literal(value.real, part)}, {literal(value.imag, part)}>"
    if isinstance(value, float) and isinstance(type_, Scalar) and type_.kind == "f":
        rounded = type_.dtype.type
        short = float(str(rounded(value)))
        return repr(short if float(rounded(short)) == value else value)
    is_bits = isinstance(type_, Scalar) and type_.kind == "u" and value >= 0xFFFF and value % 1000
    return f"0x{value:X}" if is_bits else repr(value)


class Namespace:
    """Gives each node its own word: its name, with a suffix if an earlier node has that too."""

    def __init__(self, sigil: str = "") -> None:
        self.words: dict[Hashable, str] = {}
        self._sigil = sigil
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def reserve(self, node: Hashable, text: str) -> None:
        self.words[node] = text
        self._taken.add(text)

    def of(self, node: Hashable, name: str | None) -> str:
        """A node whose name is None gets a number."""
        stem = "" if name is None else word(name)
        stem = name if self._sigil == "%" and name in RESERVED else stem
        while node not in self.words:
            count = self._counts[stem] = self._counts.get(stem, -1) + 1
            text = str(count) if not stem else f"{stem}.{count}" if count else stem
            if text not in self._taken:
                self.reserve(node, text)
        return self._sigil + self.words[node]
