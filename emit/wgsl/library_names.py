"""The top-level names of a library, all of which start with its prefix."""

import re
from collections.abc import Iterable
from itertools import chain, count, groupby

from lanewise.base.errors import ArgumentError
from lanewise.emit.wgsl.names import identifier, is_reserved
from lanewise.ir.types import Scalar, Struct, Type, Vector

_PREFIX = re.compile(r"_?[A-Za-z][A-Za-z0-9_]*")
# The rest of WGSL's built-ins. The emitter has no use for them, but the caller's shader may.
_CALLERS_BUILT_INS = re.compile(
    r"""acosh|all|any|arrayLength|asinh|atanh|clamp|cosh|cross|degrees|determinant|distance|dot
    |dot4[IU]8Packed|dpd[xy](Coarse|Fine)?|extractBits|faceForward|first(Leading|Trailing)Bit|fract
    |frexp|fwidth(Coarse|Fine)?|insertBits|ldexp|length|mix|modf|normalize|quantizeToF16|radians
    |reflect|refract|saturate|sign|sinh|smoothstep|step|transpose|quad(Broadcast|Swap(X|Y|Diagonal))
    |(un)?pack[24]x(8[su]norm|16[su]norm|16float|[IU]8(Clamp)?)|sampler(_comparison)?
    |vec[234][fhiu]|mat[234]x[234][fh]?|(r|rg|rgb10a|rg11b|rgba|bgra)\d+([su](norm|int)|u?float)
    |texture(Dimensions|Gather|Load|Num|Sample|Store|Barrier)[A-Za-z]*
    |texture_(depth_|storage_)?(multisampled_)?([123]d|cube|external)(_array)?""",
    re.VERBOSE,
)


def _belongs_to_wgsl(name: str) -> bool:
    return is_reserved(name) or bool(_CALLERS_BUILT_INS.fullmatch(name))


class LibraryNames:
    """Hands out names. `public` are those of the library's functions, in the order given."""

    def __init__(self, prefix: str, functions: Iterable[str]) -> None:
        if not isinstance(prefix, str) or not _PREFIX.fullmatch(prefix):
            raise ArgumentError(
                f"{prefix!r} cannot be a prefix: it must be ASCII letters, digits and `_`, and "
                'start with a letter or with one `_` and a letter, as "lw_" does'
            )
        self.prefix = prefix
        self.public: list[str] = []
        self._taken: set[str] = set()
        for function in functions:
            name, problem = prefix + function, None
            if not name.isidentifier():
                problem = "which is not an identifier; rename the function"
            elif _belongs_to_wgsl(name):
                problem = "which WGSL reserves or defines itself; choose another prefix"
            elif name in self._taken:
                problem = "and so would another function; rename one"
            if problem:
                raise ArgumentError(f"the function {function!r} would be {name!r}, {problem}")
            self.public.append(name)
            self._taken.add(name)

    def fresh(self, wanted: str) -> str:
        """A name for something that callers use."""
        stem = self.prefix + wanted
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        name = next(x for x in names if x not in self._taken and not _belongs_to_wgsl(x))
        self._taken.add(name)
        return name

    def fresh_internal(self, wanted: str) -> str:
        """The `_` keeps it from the names of a library whose prefix starts with this one's."""
        return self.fresh("_" + identifier(wanted).strip("_"))

    def fresh_struct(self, type_: Type) -> str:
        """It follows from the type, so that a caller's code outlives changes to the library."""
        return self.fresh(identifier(_spelled(type_)))


def _spelled(type_: Type) -> str:
    if isinstance(type_, Scalar | Struct):
        return type_.name
    if isinstance(type_, Vector):
        element = type_.element
        return f"vec{type_.size}{element.kind if element.bits == 32 else element.name}"
    runs = [(_spelled(item), len(list(run))) for item, run in groupby(type_.items)]
    return "_".join(["Tuple", *(item if size == 1 else f"{item}x{size}" for item, size in runs)])
