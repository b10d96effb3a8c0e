"""Writes lowered functions with no bindings or entry points, to be part of another shader."""

from collections.abc import Sequence
from dataclasses import dataclass

from lanewise.emit.wgsl.declarations import Declarations
from lanewise.emit.wgsl.functions import write_function
from lanewise.emit.wgsl.library_names import LibraryNames
from lanewise.emit.wgsl.spelling import Expression
from lanewise.emit.wgsl.wrapping import wrapped
from lanewise.ir.callgraph import callees_first
from lanewise.ir.nodes import Buffer, Function, Inst
from lanewise.ir.types import Tuple


@dataclass(frozen=True, slots=True)
class Code:
    """A library without its header, and what the header must quote of it."""

    text: str
    signatures: list[str]
    """Of the public functions, in WGSL."""
    zero: str
    """The name of the variable that float guards read, if there are any."""


def emit(public: Sequence[Function], names: LibraryNames) -> Code:
    """Writes `public` under `names.public`, with all that they call."""
    functions = [f for f in callees_first(*public) if f not in public] + list(public)
    module = _LibraryDeclarations(functions, public, names)
    bodies = {f: [text for text, _ in write_function(module, f, None)] for f in functions}
    paragraphs = [
        [line for text, _ in part for line in wrapped(text)] for part in module.paragraphs(False)
    ]
    if module.zero:
        paragraphs.insert(0, [f"var<private> {module.zero}: u32;"])
    text = "\n\n".join(map("\n".join, [*paragraphs, *bodies.values()]))
    # A backtick, in a helper's comment, would end the JavaScript string that this is pasted into.
    return Code(text.replace("`", "") + "\n", [_signature(bodies[f]) for f in public], module.zero)


def _signature(lines: list[str]) -> str:
    """The head of a function, on one line."""
    head = " ".join(line.strip() for line in lines if not line.startswith("//")).partition(" {")[0]
    return head.replace("( ", "(").replace(", )", ")")


class _LibraryDeclarations(Declarations):
    """Gives every name the prefix, and reads the hidden zero from a variable."""

    def __init__(
        self, functions: list[Function], public: Sequence[Function], names: LibraryNames
    ) -> None:
        self._library_names = names
        self._public: dict[object, str] = dict(zip(public, names.public, strict=True))
        super().__init__(functions, list(public))
        # The zero is the only argument left. It takes the place of the uniform that holds them.
        self.zero = self.params = names.fresh("opaque_zero") if self.fields else ""
        self.fields = {}

    def _fresh(self, node: Buffer | Function | Inst) -> str:
        return self._public.get(node) or self._library_names.fresh_internal(node.name or "")

    def _fresh_struct(self, type_: Tuple) -> str:
        return self._library_names.fresh_struct(type_)

    def leaf(self, leaf: Inst, suffixed: bool = False) -> Expression:
        return super().leaf(leaf, suffixed) if leaf.is_constant else Expression(self.zero)
