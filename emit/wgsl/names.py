"""WGSL identifiers that stay as close as they can to the user's."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from lanewise.ir.types import Struct, Tuple

_KEYWORDS = """
    alias break case const const_assert continue continuing default diagnostic discard else enable
    false fn for if let loop override requires return struct switch true var while
"""
_RESERVED = """
    NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become
    binding_array cast catch class co_await co_return co_yield coherent column_major common compile
    compile_fragment concept const_cast consteval constexpr constinit crate debugger decltype delete
    demote demote_to_helper do dynamic_cast enum explicit export extends extern external fallthrough
    filter final finally friend from fxgroup get goto groupshared highp impl implements import
    inline instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut
    mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent
    noperspective null nullptr of operator package packoffset partition pass patch pixelfragment
    precise precision premerge priv protected pub public readonly ref regardless register
    reinterpret_cast require resource restrict self set shared sizeof smooth snorm static
    static_assert static_cast std subroutine super target template this thread_local throw trait try
    type typedef typeid typename typeof union unless unorm unsafe unsized use using varying virtual
    volatile wgsl where while with writeonly yield
"""
# WGSL lets these be shadowed, which would break the code that the emitter writes with them.
_PREDECLARED = """
    array atomic bitcast bool f16 f32 f64 i16 i32 i64 u16 u32 u64 vec2 vec3 vec4 ptr select
    function immediate private push_constant read read_write storage uniform workgroup write
    abs acos asin atan atan2 ceil cos exp exp2 floor fma log log2 max min pow round sin sqrt tan
    tanh trunc
"""
_TAKEN = frozenset((_KEYWORDS + _RESERVED + _PREDECLARED).split())
_BUILT_IN = re.compile(
    r"(atomic|subgroup|workgroup|storage)[A-Z][A-Za-z]*|count[A-Z][a-z]+(Zeros|Bits)"
    r"|reverseBits|inverseSqrt"
    # naga's parser turns these into numbers, whatever has been declared.
    r"|RAY_(FLAG|QUERY)_[A-Z_]*[A-Z]"
)
_LONGEST = 64


def identifier(name: str) -> str:
    """Makes an ASCII identifier from `name` that clashes with nothing that WGSL defines."""
    letters = unicodedata.normalize("NFKD", name[:_LONGEST])
    text = "".join(_in_ascii(c) for c in letters if not unicodedata.combining(c))
    if not re.match(r"_?[A-Za-z]|_[0-9]", text):
        text = "v" + text
    return text + "_" if is_reserved(text) else text


def is_reserved(name: str) -> bool:
    """Whether WGSL forbids `name`, or the emitter's own code needs what it stands for."""
    return name in _TAKEN or bool(_BUILT_IN.fullmatch(name))


def _in_ascii(character: str) -> str:
    if character.isascii():
        return character if character.isalnum() else "_"
    words = unicodedata.name(character, "").split()
    if words[:1] == ["GREEK"] and words[-1].isalpha():
        letter = words[-1].replace("LAMDA", "LAMBDA")  # Unicode's own spelling
        return letter.lower() if character.islower() else letter.title()
    return f"u{ord(character):04x}"


class Names:
    """Hands out identifiers that differ from each other and from `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = dict.fromkeys(taken)
        self._suffixes: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        name = stem = identifier(wanted)
        while name in self._taken:
            suffix = self._suffixes[stem] = self._suffixes.get(stem, 1) + 1
            name = f"{stem.removesuffix('_')}_{suffix}"
        self._taken[name] = None
        return name

    def mark(self) -> int:
        return len(self._taken)

    def release(self, mark: int) -> None:
        """Frees the names given out since `mark`, whose scope has ended."""
        while len(self._taken) > mark:
            self._taken.popitem()


@lru_cache(maxsize=256)
def members_of(type_: Tuple) -> tuple[str, ...]:
    """The members of the WGSL struct that holds a struct or a tuple."""
    if isinstance(type_, Struct):
        return tuple(map(Names().fresh, type_.fields))
    return tuple(f"_{k}" for k in range(len(type_.items)))
