"""The prelude is complete, loop-free, and right for every rounding that WGSL allows."""

import re
from dataclasses import replace

import numpy as np
import pytest

from lanewise.emit.wgsl import spelling
from lanewise.ir import ops
from lanewise.ir.nodes import walk
from lanewise.ir.types import SCALARS
from lanewise.lowering import prelude_loader
from support.devices import LOWERED, SHORT_PATHS
from support.numbers import assert_same, columns, float_columns, integer_rows
from support.programs import function
from support.wide import assert_computes, integers

BUILT_INS = [op for group in ("General", "Integer", "Float") for op in ops.GROUPS[group]]


@pytest.mark.parametrize("op", BUILT_INS, ids=lambda op: op.name)
def test_every_built_in_reaches_wgsl_on_every_type(op):
    for name, type_ in SCALARS.items():
        if type_.kind in op.kinds and name not in ("i16", "u16", "bf16"):
            call = f"{op.name}({', '.join('abc'[: op.arity])})"
            call = call.replace("c)", "5)") if op.name == "montmul" else call
            types = [name, "i32"] if op.name == "ldexp" else [name] * op.arity
            wgsl = function(call, str(op.result_type(type_)), *types).wgsl()
            may_loop = type_.parts or op.name == "powmod"
            assert "@compute" in wgsl and (may_loop or not re.search(r"while|for \(", wgsl))


def test_every_machine_op_has_a_spelling():
    written_out = {"low", "high", "join", "raw_cast", "recast", "raw_round_f16", "within"}
    written_out |= {"opaque", "distinct", "guarded_add", "guarded_sub", "guarded_mul", "loose_fma"}
    assert not ops.MACHINE_OPS - written_out - spelling.BINARY.keys() - spelling.FUNCTIONS.keys()


def test_no_two_files_define_one_name():
    sources = set(prelude_loader.definitions().values())
    names = [name for source in sources for name in re.findall(r"^def (\w+)", source.text, re.M)]
    assert len(names) == len(set(names))


def test_no_prelude_function_loops():
    for name, source in prelude_loader.definitions().items():
        if re.search("complex|wide|modular", source.name):
            continue  # these come in before the passes that deal with loops
        declaration = getattr(prelude_loader._lookup(name), "declaration", None)
        if declaration and any(p.is_array for p in declaration.parameters):
            continue  # it exists only for a caller's table, and the test above sees those
        variables = declaration.type_variables if declaration else None
        for type_ in () if variables is None else variables[0].choices if variables else [None]:
            body = prelude_loader.prelude_function(name, type_).body
            assert not any(inst.op in ("for", "loop") for inst in walk(body)), name


WAYS = [(1, 1), (-1, -1), (1, -1), (-1, 1)]


@pytest.fixture(params=[*((*way, False) for way in WAYS), (1, 1, True), (-1, -1, True)], ids=str)
def worst_device(request, monkeypatch):
    """The interpreter, with conversions rounded one way and division as far off as WGSL allows."""
    quotient_way, conversion_way, has_short_paths = request.param

    def nudged(function, ulps):
        def evaluate(*args):
            exact = function(*(arg.astype("f8") for arg in args))
            limit = exact + quotient_way * ulps * 2.0 ** (np.frexp(exact)[1] - 24)
            rounded = limit.astype("f4")
            beyond = (rounded - limit) * quotient_way > 0
            return np.where(
                beyond, np.nextafter(rounded, np.float32(-quotient_way * np.inf)), rounded
            )

        return evaluate

    def convert(x, to):
        result = ops.nx.convert(x, to)
        if to.kind != "f":
            return result
        short = (result.astype("f8") - x) * conversion_way < 0
        return np.where(short, np.nextafter(result, np.float32(conversion_way * np.inf)), result)

    changed = {
        "raw_div": nudged(np.divide, 2.5),
        "raw_sqrt": nudged(np.sqrt, 4.5),
        "raw_rsqrt": nudged(lambda x: 1 / np.sqrt(x), 2),
        "raw_cast": convert,
    }
    for name, evaluate in changed.items():
        monkeypatch.setitem(ops.OPS, name, replace(ops.OPS[name], evaluate=evaluate))
    with SHORT_PATHS if has_short_paths else LOWERED:
        yield


def test_division_and_mulmod_survive_the_worst_floats(worst_device):
    dtype = np.dtype("u8")
    a, b, c = columns([row for row in integer_rows(dtype, 3, 30_000) if row[2]], dtype)
    got = function("a // c, a % c, mulmod(a, b, c)", "tuple[u64, u64, u64]", *["u64"] * 3)(a, b, c)
    product = (a.astype(object) * b.astype(object) % c.astype(object)).astype(dtype)
    for part, expected in zip(got, (a // c, a % c, product), strict=True):
        assert_same(part, expected, a, b, c)


@pytest.mark.parametrize("way", [1, -1])
def test_wide_products_survive_a_split_fma_that_always_rounds_one_way(monkeypatch, way):
    def rounded(exact):
        near = exact.astype("f4")
        return np.where(
            (near - exact) * way < 0, np.nextafter(near, np.float32(way * np.inf)), near
        )

    def fma(a, b, c):
        return rounded(rounded(a.astype("f8") * b).astype("f8") + c)

    monkeypatch.setitem(ops.OPS, "raw_fma", replace(ops.OPS["raw_fma"], evaluate=fma))
    (a, b), m = integers(256, 2, 1000), 2**256 - 189
    with LOWERED:
        got = function(f"mulhi(a, b), montmul(a, b, {m})", "tuple[u256, u256]", "u256", "u256")(
            a, b
        )
    factor = pow(2, -256, m)
    assert_computes(got, lambda a, b: (a * b >> 256, a * b * factor % m), a, b)


def test_exact_float_operations_survive_the_worst_floats(worst_device):
    a, b = float_columns(2)
    got = function("a / b, sqrt(a), a % b", "tuple[f32, f32, f32]", "f32", "f32")(a, b)
    with np.errstate(all="ignore"):
        for part, expected in zip(got, (a / b, np.sqrt(a), a % b), strict=True):
            assert_same(part, expected, a, b)


def test_division_just_below_a_whole_quotient(worst_device):
    """The remainder is then one short of the divisor, where an estimate is likeliest to overshoot."""
    bottoms = range(2**23 + 1, 2**24, 2002)
    pairs = [(b + -pow(2**25, -1, b) % b, b) for b in bottoms]
    a, b = np.array([pair for pair in pairs if pair[0] < 2**24], "f4").T
    assert_same(function("a / b", "f32", "f32", "f32")(a, b), a / b, a, b)


def test_three_quotients_survive_the_worst_floats(worst_device):
    f = function("a / b, c / b, b / b", "tuple[f32, f32, f32]", "f32", "f32", "f32")
    odd = np.arange(2**23 + 1, 2**24, 2002).tolist()
    near_ties = [(b + sign * pow(2**25, -1, b) % b, b, 1) for b in odd for sign in (1, -1)]
    a, b, c = np.hstack([float_columns(3), np.array(near_ties, "f4").T])
    with np.errstate(all="ignore"):
        for part, expected in zip(f(a, b, c), (a / b, c / b, b / b), strict=True):
            assert_same(part, expected, a, b, c)


def test_lowered_subnormals_are_right_where_a_device_keeps_them():
    a, b = np.random.default_rng(0).integers(1, 2**24, (2, 4000), "u4")
    a, b = (a >> a % 23).view("f4"), b.view("f4")
    with LOWERED:
        got = function(
            "a / b, sqrt(a), a / 6, a * 2**100 * 2**20 / 2**127",
            "tuple[f32, f32, f32, f32]",
            "f32",
            "f32",
        )(a, b)
    for part, expected in zip(got, (a / b, np.sqrt(a), a / 6, a / 128), strict=True):
        assert_same(part, expected, a, b)
