"""The language's names, for type checkers. `make docs` writes this file from the op table.

Lanewise checks a kernel's types itself, by numpy's rules, so here every value is `Any`. A name that
comes from a module's `__getattr__` is the one thing that mypy and pyright both take as a type and
as a value, so the types borrow that of `dimensions`.
"""

from collections.abc import Iterator
from typing import Any

from lanewise import dimensions as _anything

__all__: list[str] = ["abs", "min", "max", "sign", "cdiv", "pow", "popcount", "clz", "ctz",
"reverse_bits", "rotl", "rotr", "trunc_div", "trunc_rem", "mulhi", "mulmod", "addmod", "submod",
"powmod", "montmul", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p",
"sin", "cos", "tan", "asin", "acos", "atan", "atan2", "tanh", "sinh", "cosh", "asinh", "acosh",
"atanh", "cbrt", "erf", "erfc", "lgamma", "hypot", "floor", "ceil", "trunc", "round", "fma",
"copysign", "ldexp", "nextafter", "signbit", "isnan", "isinf", "isfinite", "atomic_add",
"atomic_sub", "atomic_min", "atomic_max", "atomic_and", "atomic_or", "atomic_xor",
"atomic_exchange", "atomic_cas", "atomic_load", "atomic_store", "group_sum", "group_min",
"group_max", "group_scan", "group_any", "group_all", "group_broadcast", "subgroup_size",
"subgroup_lane", "subgroup_sum", "subgroup_min", "subgroup_max", "subgroup_scan",
"subgroup_broadcast", "subgroup_shuffle", "subgroup_ballot", "subgroup_any", "subgroup_all",
"clamp", "divmod", "len", "bitcast", "saturate", "print", "mul_wide", "add_carry", "sub_borrow",
"frexp", "complex", "conj", "barrier", "local_id", "uniform", "dot", "cross", "length", "distance",
"normalize", "mix", "outer", "sum", "any", "all", "where", "eye", "trace", "det", "inv", "grid",
"groups", "range", "ndrange", "unroll", "local", "shared", "scratch", "TypeVar", "overload", "bool",
"u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "bf16", "f32", "f64", "c64", "c128",
"u128", "u256", "int", "vec2", "vec3", "vec4", "mat2", "mat3", "mat4", "mat", "tuple", "Out",
"InOut", "ReadOnce", "Const", "Callable", "inf", "nan", "pi"]

def abs(a: Any, /) -> Any:
    """Magnitude. The most negative integer stays as it is."""

def min(a: Any, /, *others: Any) -> Any:
    """The least of two or more values; NaN if any is."""

def max(a: Any, /, *others: Any) -> Any:
    """The greatest of two or more values; NaN if any is."""

def sign(a: Any, /) -> Any:
    """-1, 0 or 1; NaN for NaN."""

def cdiv(a: Any, b: Any, /) -> Any:
    """Division rounded up; 0 for a zero divisor."""

def pow(a: Any, b: Any, c: Any = ..., /) -> Any:
    """`a ** b`."""

def popcount(a: Any, /) -> Any:
    """How many bits are set."""

def clz(a: Any, /) -> Any:
    """Leading zero bits; the width for 0."""

def ctz(a: Any, /) -> Any:
    """Trailing zero bits; the width for 0."""

def reverse_bits(a: Any, /) -> Any:
    """The bits in reverse order."""

def rotl(a: Any, b: Any, /) -> Any:
    """`a` rotated left by `b` modulo its width."""

def rotr(a: Any, b: Any, /) -> Any:
    """`a` rotated right by `b` modulo its width."""

def trunc_div(a: Any, b: Any, /) -> Any:
    """Division rounded toward zero; 0 for a zero divisor."""

def trunc_rem(a: Any, b: Any, /) -> Any:
    """The remainder of `trunc_div`, with the sign of `a`."""

def mulhi(a: Any, b: Any, /) -> Any:
    """The high half of the full product."""

def mulmod(a: Any, b: Any, c: Any, /) -> Any:
    """`a * b % c` without overflow."""

def addmod(a: Any, b: Any, c: Any, /) -> Any:
    """`(a + b) % c` without overflow."""

def submod(a: Any, b: Any, c: Any, /) -> Any:
    """`(a - b) % c` without overflow."""

def powmod(a: Any, b: Any, c: Any, /) -> Any:
    """`a**b % c` without overflow, as is `pow(a, b, c)`."""

def montmul(a: Any, b: Any, c: Any, /) -> Any:
    """`a * b / 2**width` modulo `c`, an odd constant."""

def sqrt(a: Any, /) -> Any:
    """Square root."""

def rsqrt(a: Any, /) -> Any:
    """`1 / sqrt(a)`."""

def exp(a: Any, /) -> Any:
    """e to the power `a`."""

def exp2(a: Any, /) -> Any:
    """2 to the power `a`."""

def expm1(a: Any, /) -> Any:
    """`exp(a) - 1`, accurate near 0."""

def log(a: Any, /) -> Any:
    """Natural logarithm."""

def log2(a: Any, /) -> Any:
    """Base-2 logarithm."""

def log10(a: Any, /) -> Any:
    """Base-10 logarithm."""

def log1p(a: Any, /) -> Any:
    """`log(1 + a)`, accurate near 0."""

def sin(a: Any, /) -> Any:
    """Sine, of radians."""

def cos(a: Any, /) -> Any:
    """Cosine, of radians."""

def tan(a: Any, /) -> Any:
    """Tangent, of radians."""

def asin(a: Any, /) -> Any:
    """Inverse sine."""

def acos(a: Any, /) -> Any:
    """Inverse cosine."""

def atan(a: Any, /) -> Any:
    """Inverse tangent."""

def atan2(a: Any, b: Any, /) -> Any:
    """The angle of the point (`b`, `a`)."""

def tanh(a: Any, /) -> Any:
    """Hyperbolic tangent."""

def sinh(a: Any, /) -> Any:
    """Hyperbolic sine."""

def cosh(a: Any, /) -> Any:
    """Hyperbolic cosine."""

def asinh(a: Any, /) -> Any:
    """Inverse hyperbolic sine."""

def acosh(a: Any, /) -> Any:
    """Inverse hyperbolic cosine."""

def atanh(a: Any, /) -> Any:
    """Inverse hyperbolic tangent."""

def cbrt(a: Any, /) -> Any:
    """Cube root, with the sign of `a`."""

def erf(a: Any, /) -> Any:
    """The error function."""

def erfc(a: Any, /) -> Any:
    """`1 - erf(a)`, accurate for large `a`."""

def lgamma(a: Any, /) -> Any:
    """The logarithm of the gamma function's magnitude; `inf` at its poles."""

def hypot(a: Any, b: Any, /) -> Any:
    """`sqrt(a*a + b*b)` without overflow."""

def floor(a: Any, /) -> Any:
    """Rounded down, in the same type."""

def ceil(a: Any, /) -> Any:
    """Rounded up, in the same type."""

def trunc(a: Any, /) -> Any:
    """Rounded toward zero, in the same type."""

def round(a: Any, digits: Any = ..., /) -> Any:
    """Rounded to nearest, ties to even, in the same type. As a built-in it also takes `digits`, like `np.round`."""

def fma(a: Any, b: Any, c: Any, /) -> Any:
    """`a * b + c`, rounded once."""

def copysign(a: Any, b: Any, /) -> Any:
    """The magnitude of `a` with the sign of `b`."""

def ldexp(a: Any, b: Any, /) -> Any:
    """`a * 2**b` for an integer `b`, rounded once."""

def nextafter(a: Any, b: Any, /) -> Any:
    """The neighbour of `a` in its type, in the direction of `b`."""

def signbit(a: Any, /) -> Any:
    """Whether its sign is minus, as that of -0.0 is."""

def isnan(a: Any, /) -> Any:
    """Whether it is NaN."""

def isinf(a: Any, /) -> Any:
    """Whether it is infinite."""

def isfinite(a: Any, /) -> Any:
    """Whether it is neither infinite nor NaN."""

def atomic_add(element: Any, a: Any, /) -> Any:
    """Adds, and returns the old value."""

def atomic_sub(element: Any, a: Any, /) -> Any:
    """Subtracts, and returns the old value."""

def atomic_min(element: Any, a: Any, /) -> Any:
    """Keeps the lesser, and returns the old value."""

def atomic_max(element: Any, a: Any, /) -> Any:
    """Keeps the greater, and returns the old value."""

def atomic_and(element: Any, a: Any, /) -> Any:
    """Applies `&`, and returns the old value."""

def atomic_or(element: Any, a: Any, /) -> Any:
    """Applies `|`, and returns the old value."""

def atomic_xor(element: Any, a: Any, /) -> Any:
    """Applies `^`, and returns the old value."""

def atomic_exchange(element: Any, a: Any, /) -> Any:
    """Stores, and returns the old value."""

def atomic_cas(element: Any, a: Any, b: Any, /) -> Any:
    """Stores `b` if the element has the bits of `a`, and returns the old value."""

def atomic_load(element: Any, /) -> Any:
    """Reads the element."""

def atomic_store(element: Any, a: Any, /) -> Any:
    """Writes the element."""

def group_sum(a: Any, /) -> Any:
    """The sum over the group."""

def group_min(a: Any, /) -> Any:
    """The least in the group; NaN if any is."""

def group_max(a: Any, /) -> Any:
    """The greatest in the group; NaN if any is."""

def group_scan(a: Any, /) -> Any:
    """The sum over the lanes up to this one, and with it."""

def group_any(a: Any, /) -> Any:
    """Whether any lane of the group is true."""

def group_all(a: Any, /) -> Any:
    """Whether every lane of the group is true."""

def group_broadcast(a: Any, b: Any, /) -> Any:
    """`a` of lane `b`, the same lane for all."""

def subgroup_size() -> Any:
    """How many lanes a subgroup has."""

def subgroup_lane() -> Any:
    """This lane's position in its subgroup."""

def subgroup_sum(a: Any, /) -> Any:
    """The sum over the active lanes."""

def subgroup_min(a: Any, /) -> Any:
    """The least over the active lanes."""

def subgroup_max(a: Any, /) -> Any:
    """The greatest over the active lanes."""

def subgroup_scan(a: Any, /) -> Any:
    """The sum over the active lanes up to this one."""

def subgroup_broadcast(a: Any, b: Any, /) -> Any:
    """`a` of lane `b`, the same lane for all."""

def subgroup_shuffle(a: Any, b: Any, /) -> Any:
    """`a` of lane `b`."""

def subgroup_ballot(a: Any, /) -> Any:
    """A `vec4[u32]` with one bit for each true lane."""

def subgroup_any(a: Any, /) -> Any:
    """Whether any active lane is true."""

def subgroup_all(a: Any, /) -> Any:
    """Whether every active lane is true."""

def clamp(x: Any, low: Any, high: Any, /) -> Any:
    """`min(max(x, low), high)`."""

def divmod(a: Any, b: Any, /) -> Any:
    """`(a // b, a % b)`."""

def len(a: Any, /) -> Any:
    """The size of an array's first axis, a tuple or a vector."""

def bitcast(x: Any, T: Any, /) -> Any:
    """The bits of `x` as a `T` of the same size."""

def saturate(x: Any, T: Any, /) -> Any:
    """`x` as a `T`, clamped to its finite range."""

def print(*values: Any) -> Any:
    """Prints strings and values on the host."""

def mul_wide(a: Any, b: Any, /) -> Any:
    """The full product, as `(low, high)`."""

def add_carry(a: Any, b: Any, c: Any = ..., /) -> Any:
    """`(a + b, carry)`. A third argument is a carry in."""

def sub_borrow(a: Any, b: Any, c: Any = ..., /) -> Any:
    """`(a - b, borrow)`. A third is a borrow in."""

def frexp(x: Any, /) -> Any:
    """`(m, e)` with `x == ldexp(m, e)` and `0.5 <= abs(m) < 1`; or else `(x, 0)`."""

def complex(*parts: Any) -> Any:
    """`complex(a, b)` is `a + bj`; `b` may be left out."""

def conj(z: Any, /) -> Any:
    """`z` with `-z.imag`."""

def barrier() -> Any:
    """Waits for the group, and orders its memory."""

def local_id() -> Any:
    """This lane's position in its group."""

def uniform(element: Any, /) -> Any:
    """A barrier that reads one shared element."""

def dot(a: Any, b: Any, /) -> Any:
    """The sum of `a * b`. With a matrix, `a @ b`."""

def cross(a: Any, b: Any, /) -> Any:
    """The cross product; of two `vec2`s, its one component."""

def length(a: Any, /) -> Any:
    """`sqrt(dot(a, a))`."""

def distance(a: Any, b: Any, /) -> Any:
    """`length(a - b)`."""

def normalize(a: Any, /) -> Any:
    """`a / length(a)`."""

def mix(a: Any, b: Any, t: Any, /) -> Any:
    """`a * (1 - t) + b * t`, of scalars too."""

def outer(a: Any, b: Any, /) -> Any:
    """The matrix of each `a[i] * b[j]`."""

def sum(a: Any, /) -> Any:
    """The sum of the components; an `int`, for bools and narrow integers."""

def any(a: Any, /) -> Any:
    """Whether any component is true."""

def all(a: Any, /) -> Any:
    """Whether every component is true."""

def where(c: Any, a: Any, b: Any, /) -> Any:
    """`a if c else b` for each component. Both sides are evaluated."""

def eye(n: Any, T: Any = ..., /) -> Any:
    """The identity matrix."""

def trace(m: Any, /) -> Any:
    """The sum of the diagonal."""

def det(m: Any, /) -> Any:
    """The determinant, by cofactors, of up to 6 rows."""

def inv(m: Any, /) -> Any:
    """The inverse, likewise. That of a singular matrix is not finite."""

def grid(*extents: Any) -> Iterator[Any]:
    """A parallel loop over up to four extents; the last varies fastest."""

def groups(*extents: Any) -> Iterator[Any]:
    """A parallel loop over groups, whose lanes can cooperate."""

def range(*bounds: Any) -> Iterator[Any]:
    """A serial loop, as in Python."""

def ndrange(*extents: Any) -> Iterator[Any]:
    """A nest of serial loops. An extent is a stop, or `(start, stop)`."""

def unroll(loop: Any, /) -> Iterator[Any]:
    """A `range` or an `ndrange` that is unrolled while compiling."""

def local(T: Any, /, *shape: Any) -> Any:
    """A zeroed array that is private to the lane."""

def shared(T: Any, /, *shape: Any) -> Any:
    """A zeroed array that the lanes of a group share."""

def scratch(T: Any, /, *shape: Any) -> Any:
    """A zeroed array that lasts for the call."""

def TypeVar(name: Any, /, *types: Any) -> Any:
    """A scalar type that each call chooses, from `types` if given."""

def overload(*functions: Any) -> Any:
    """One name for functions whose parameters differ in shape."""

bool = _anything.bool
"""True or false. `bool(x)` casts to it, and `bool[n]` is an array of it."""

u8 = _anything.u8
"""An unsigned integer of 8 bits. `u8(x)` casts to it, and `u8[n]` is an array of it."""

i8 = _anything.i8
"""A signed integer of 8 bits. `i8(x)` casts to it, and `i8[n]` is an array of it."""

u16 = _anything.u16
"""An unsigned integer of 16 bits. `u16(x)` casts to it, and `u16[n]` is an array of it."""

i16 = _anything.i16
"""A signed integer of 16 bits. `i16(x)` casts to it, and `i16[n]` is an array of it."""

u32 = _anything.u32
"""An unsigned integer of 32 bits. `u32(x)` casts to it, and `u32[n]` is an array of it."""

i32 = _anything.i32
"""A signed integer of 32 bits. `i32(x)` casts to it, and `i32[n]` is an array of it."""

u64 = _anything.u64
"""An unsigned integer of 64 bits. `u64(x)` casts to it, and `u64[n]` is an array of it."""

i64 = _anything.i64
"""A signed integer of 64 bits. `i64(x)` casts to it, and `i64[n]` is an array of it."""

f16 = _anything.f16
"""A float of 16 bits. `f16(x)` casts to it, and `f16[n]` is an array of it."""

bf16 = _anything.bf16
"""A float of 16 bits. `bf16(x)` casts to it, and `bf16[n]` is an array of it."""

f32 = _anything.f32
"""A float of 32 bits. `f32(x)` casts to it, and `f32[n]` is an array of it."""

f64 = _anything.f64
"""A float of 64 bits. `f64(x)` casts to it, and `f64[n]` is an array of it."""

c64 = _anything.c64
"""A complex number of 64 bits. `c64(x)` casts to it, and `c64[n]` is an array of it."""

c128 = _anything.c128
"""A complex number of 128 bits. `c128(x)` casts to it, and `c128[n]` is an array of it."""

u128 = _anything.u128
"""An unsigned integer of 128 bits. `u128(x)` casts to it, and `u128[n]` is an array of it."""

u256 = _anything.u256
"""An unsigned integer of 256 bits. `u256(x)` casts to it, and `u256[n]` is an array of it."""

int = _anything.int
"""The type of indices and dimensions: signed, 32 bits, and weak."""

vec2 = _anything.vec2
"""`vec2[T]` is a vector of 2."""

vec3 = _anything.vec3
"""`vec3[T]` is a vector of 3."""

vec4 = _anything.vec4
"""`vec4[T]` is a vector of 4."""

mat2 = _anything.mat2
"""`mat2[T]` is a 2x2 matrix."""

mat3 = _anything.mat3
"""`mat3[T]` is a 3x3 matrix."""

mat4 = _anything.mat4
"""`mat4[T]` is a 4x4 matrix."""

mat = _anything.mat
"""`mat[T, rows, columns]` is a matrix."""

tuple = _anything.tuple
"""`tuple[A, B]` is a function's several results."""

Out = _anything.Out
"""`Out[T[n]]` is a result. It starts as zeros, and is allocated if the caller omits it."""

InOut = _anything.InOut
"""`InOut[T[n]]` is an array that is updated in place."""

ReadOnce = _anything.ReadOnce
"""`ReadOnce[T[n]]` is an input that fusion may compute in place."""

Const = _anything.Const
"""`Const[T]` is a parameter whose value is known while compiling."""

Callable = _anything.Callable
"""`Const[Callable]` is a parameter that takes a function."""

inf: float
"""Infinity."""

nan: float
"""Not a number."""

pi: float
"""3.14159...; weak, like a literal."""
