"""A module as words: its ids, its sections, and the text that it carries."""

from collections.abc import Iterator
from pathlib import PurePath
from struct import pack, unpack
from typing import NewType

from lanewise.base.source import Source
from lanewise.emit.spirv import codes
from lanewise.emit.spirv.codes import Capability, Decoration, Op

Id = NewType("Id", int)

# An instruction has at most 65,535 words. `OpSource` needs four besides its text and a NUL.
_LONGEST_TEXT_BYTES = 4 * (0xFFFF - 4) - 1
# naga spells a character in up to 7, and GLSL allows a name 1,024.
_LONGEST_NAME = 128
_EXTENSIONS = {Capability.AtomicFloat32AddEXT: "SPV_EXT_shader_atomic_float_add"}


class Section(list[int]):
    """The words of some instructions."""

    def add(self, op: Op, *operands: int) -> None:
        self.append((len(operands) + 1) << 16 | op)
        self.extend(operands)


def string(text: str) -> tuple[int, ...]:
    """The words of a string operand, cut short if one instruction cannot hold it."""
    return next(_pieces(text))


def _pieces(text: str) -> Iterator[tuple[int, ...]]:
    """`text` as string operands that each fit an instruction, and hold only whole characters."""
    # A NUL would end the string early, and what follows would be read as operands.
    rest = text.replace("\0", "?").encode(errors="replace")
    while True:
        piece = rest[:_LONGEST_TEXT_BYTES].decode(errors="ignore").encode()
        words = len(piece) // 4 + 1
        yield unpack(f"<{words}I", piece.ljust(4 * words, b"\0"))
        if not (rest := rest[len(piece) :]):
            return


def shortened(name: str) -> str:
    """Keeps both ends of a long name, since a kernel's entry points differ only at the end."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else name[:half] + name[-half:]


class Binary:
    """A module under construction. Its sections fill in any order, and are joined at the end."""

    def __init__(self) -> None:
        self.capabilities = {Capability.Shader}
        self.entry_points, self.execution_modes = Section(), Section()
        self.globals, self.functions = Section(), Section()
        self._sources, self._names, self._decorations = Section(), Section(), Section()
        self._files: dict[Source, Id] = {}
        self._last_id = 0
        self.glsl = self.new_id()
        """The extended instruction set."""

    def new_id(self, name: str | None = None) -> Id:
        self._last_id += 1
        self.name(Id(self._last_id), name)
        return Id(self._last_id)

    def name(self, target: Id, name: str | None) -> None:
        if name:
            self._names.add(Op.Name, target, *string(shortened(name)))

    def name_member(self, struct: Id, member: int, name: str) -> None:
        self._names.add(Op.MemberName, struct, member, *string(shortened(name)))

    def decorate(self, target: Id, decoration: Decoration, *operands: int) -> None:
        self._decorations.add(Op.Decorate, target, decoration, *operands)

    def decorate_member(
        self, struct: Id, member: int, decoration: Decoration, *operands: int
    ) -> None:
        self._decorations.add(Op.MemberDecorate, struct, member, decoration, *operands)

    def file(self, source: Source) -> Id:
        """What `OpLine` calls `source`. Its name and its text are in the module from then on."""
        if source not in self._files:
            file = self._files[source] = self.new_id()
            first, *rest = _pieces(source.text)
            # A shipped file should not tell where its author keeps the source.
            self._sources.add(Op.String, file, *string(PurePath(source.name).name))
            self._sources.add(Op.Source, codes.UNKNOWN_LANGUAGE, 0, file, *first)
            for piece in rest:
                self._sources.add(Op.SourceContinued, *piece)
        return self._files[source]

    def to_bytes(self) -> bytes:
        unregistered_generator = reserved = 0
        bound = self._last_id + 1
        words = Section([codes.MAGIC, codes.VERSION_1_3, unregistered_generator, bound, reserved])
        for capability in sorted(self.capabilities):
            words.add(Op.Capability, capability)
        for capability, extension in _EXTENSIONS.items():
            if capability in self.capabilities:
                words.add(Op.Extension, *string(extension))
        words.add(Op.ExtInstImport, self.glsl, *string("GLSL.std.450"))
        words.add(Op.MemoryModel, codes.LOGICAL_ADDRESSING, codes.GLSL450_MEMORY_MODEL)
        words += self.entry_points + self.execution_modes + self._sources + self._names
        words += self._decorations + self.globals + self.functions
        return pack(f"<{len(words)}I", *words)
