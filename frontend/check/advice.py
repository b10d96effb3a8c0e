"""What to write in place of names and attributes that other languages have and this one lacks."""

from lanewise.ir.types import Matrix, Struct, Tuple, Type, Vector, is_tuple

FORMULAS = {
    "fract": "x - floor(x)",
    "reflect": "a - 2 * dot(a, b) * b",
    "step": "f32(y >= x)",
    "length_sq": "dot(a, a)",
}
"""Functions that are not built in, each with an expression that does its work."""

_SPELLINGS = {
    "double": "f64",
    "true": "True",
    "false": "False",
    "Tuple": "tuple[...]",
    "minimum": "min",
    "maximum": "max",
    "clip": "clamp",
    "power": "pow",
    "rint": "round",
    "conjugate": "conj",
    **{name: f"z.{name}" for name in ("real", "imag")},
    **dict.fromkeys(("angle", "phase"), "atan2(z.imag, z.real)"),
    **{f"complex{bits}": f"c{bits}" for bits in (64, 128)},
    "norm": "length",
    "lerp": "mix",
    "select": "where",
    "identity": "eye",
    "inverse": "inv",
    "determinant": "det",
    "matmul": "a @ b",
    **{f"vec{n}{t}": f"vec{n}[{t}32]" for n in (2, 3, 4) for t in "fiu"},
    **{f"float{n}": f"vec{n}[f32]" for n in (2, 3, 4)},
    **{
        x: f"mat{n}[f32]" for n in (2, 3, 4) for x in (f"mat{n}{n}", f"mat{n}x{n}", f"float{n}x{n}")
    },
    "transpose": "m.T",
    "inverseSqrt": "rsqrt",
    **dict.fromkeys(("fabs", "absolute"), "abs"),
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"{u}int{bits}": f"{u or 'i'}{bits}" for u in ("u", "") for bits in (8, 16, 32, 64)},
}
_MATH_IS_BUILT_IN = "numpy and math are not here; use built-ins and types such as `sqrt` and `f32`"

FOR_NAMES = {
    **{name: f"write `{ours}`" for name, ours in _SPELLINGS.items()},
    **{name: f"there is no such built-in; write `{text}`" for name, text in FORMULAS.items()},
    **dict.fromkeys(("np", "numpy", "math", "cmath"), _MATH_IS_BUILT_IN),
    **dict.fromkeys(("i128", "i256", "u512"), "beyond 64 bits there are only `u128` and `u256`"),
    **dict.fromkeys(("svd", "eigh", "polar"), "import it from `lanewise.linalg`"),
    **dict.fromkeys(("random", "rand", "randn"), "import a stream from `lanewise.random`"),
    "float": "write `f32` or `f64`",
}


# Methods that vectors and matrices have elsewhere, and the built-ins that do their work.
_FUNCTIONS = {
    **{
        name: name
        for name in ("dot", "cross", "length", "sum", "any", "all", "min", "max", "trace")
    },
    "norm": "length",
    "normalized": "normalize",
    "outer_product": "outer",
    "determinant": "det",
    "inverse": "inv",
}


def for_attribute(text: str, type_: Type | None, name: str, is_array: bool) -> str:
    """Suggests a fix for an unknown attribute of the value whose source is `text`."""
    if isinstance(type_, Struct):
        return f"its fields are {', '.join(f'`.{field}`' for field in type_.fields)}"
    if is_array:
        return "an array has `.shape`, and `len(x)`; index it to reach an element"
    if name in ("astype", "cast"):
        return f"cast with a call, as in `i32({text})`"
    if is_tuple(type_):
        return f"take an item by its position, as in `{text}[0]`"
    if not isinstance(type_, Vector | Tuple):
        return "a number has `.real` and `.imag`; for anything else, call a built-in"
    if name == "transpose" and isinstance(type_, Matrix):
        return f"write `{text}.T`"
    if name in ("shape", "size"):
        return f"write `len({text})`"
    if name in _FUNCTIONS:
        return f"call the built-in `{_FUNCTIONS[name]}`"
    if isinstance(type_, Vector):
        return f"its components are {', '.join(f'`.{letter}`' for letter in 'xyzw'[: type_.size])}"
    return f"index it, as in `{text}[0]`" + ("; it has `.T`" if isinstance(type_, Matrix) else "")
