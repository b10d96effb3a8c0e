"""What to write in place of names and attributes that other languages have and this one lacks."""

from lanewise.ir.types import Vector

COMPONENTS = ("x", "y", "z", "w")

FORMULAS = {
    "cross": "vec3[f32](a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)",
    "dot": "a.x * b.x + a.y * b.y + a.z * b.z",
    **dict.fromkeys(("length", "norm"), "hypot(hypot(a.x, a.y), a.z)"),
    "distance": "hypot(hypot(a.x - b.x, a.y - b.y), a.z - b.z)",
    "normalize": "a / hypot(hypot(a.x, a.y), a.z)",
    **dict.fromkeys(("mix", "lerp"), "x + (y - x) * t"),
    **dict.fromkeys(("where", "select"), "x if condition else y"),
    "fract": "x - floor(x)",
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
    **dict.fromkeys(("any", "all"), "join the conditions with `or` or `and`, or use a loop"),
    **dict.fromkeys(("i128", "i256", "u512"), "beyond 64 bits there are only `u128` and `u256`"),
    **dict.fromkeys(("mat2", "mat3", "mat4"), "there are no matrices; use a tuple of vectors"),
    **dict.fromkeys(("random", "rand", "randn"), "import a stream from `lanewise.random`"),
    "float": "write `f32` or `f64`",
    "sum": "add the values in a loop",
}


def for_vector_attribute(vector: str, type_: Vector, name: str) -> str:
    """Suggests a fix for a vector's unknown attribute. `vector` is the vector's source text."""
    own = COMPONENTS[: type_.size]
    if 2 <= len(name) <= 4 and set(name) <= set(own):
        parts = ", ".join(f"{vector}.{letter}" for letter in name)
        built = f"{Vector(type_.element, len(name))}({parts})"
        return f"there are no swizzles; read `{built}`, or assign to `{parts}`"
    return f"its components are {', '.join(f'`.{letter}`' for letter in own)}"
