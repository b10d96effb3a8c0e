"""`jvp` and `vjp` of each kind of kernel, against finite differences of the kernel in f64."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw
from lanewise import ir
from support.slopes import (
    arguments,
    differences,
    floats_in,
    in_32_bits,
    inner,
    listed,
    noise,
    programs,
    seeds,
)

KERNELS = [name for name in programs() if isinstance(programs()[name], lw.Kernel)]
SAMPLE = "clamped forces dense triangle running_product repeated permuted ping_pong tiled_product"
GATHERED = "stencil interior clamped periodic resampled convolution forces dense network history"


@cache
def case(name, **sizes):
    """The kernel, its arguments, a direction, the slope along it, and weights for the outputs."""
    kernel, rng = programs()[name], np.random.default_rng(0)
    given = arguments(kernel, rng, **sizes)
    direction = {x: noise(rng, given[x]) for x in floats_in(given)}
    slope = differences(kernel, given, direction)
    return kernel, given, direction, slope, {x: noise(rng, y) for x, y in slope.items()}


def assert_gradients(gradients, direction, slope, weights, tolerance):
    scale = inner(map(np.abs, gradients), map(np.abs, direction.values()))
    expected = inner(weights.values(), slope.values())
    assert inner(gradients, direction.values()) == pytest.approx(expected, abs=tolerance * scale)


@pytest.mark.parametrize("name", KERNELS)
def test_tangents(name, interpreter):
    kernel, given, direction, slope, _ = case(name)
    tangents = lw.jvp(kernel, tuple(direction)).check(**given, **seeds(direction))
    for found, expected in zip(listed(tangents), slope.values(), strict=True):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", KERNELS)
def test_gradients_have_no_race_and_change_no_argument(name):
    kernel, given, direction, slope, weights = case(name)
    every = given | seeds(weights)
    before = {name: np.copy(value) for name, value in every.items()}
    gradients = lw.vjp(kernel, tuple(direction)).check(**every)
    assert_gradients(gradients, direction, slope, weights, 1e-7)
    assert [np.shape(x) for x in gradients] == [np.shape(x) for x in direction.values()]
    assert all(np.array_equal(every[name], value) for name, value in before.items())


@pytest.mark.spread
@pytest.mark.parametrize("name", SAMPLE.split())
def test_gradients_on_adapters(name, adapter):
    kernel, given, direction, slope, weights = case(name)
    gradients = lw.vjp(kernel, tuple(direction))(**in_32_bits(given | seeds(weights)))
    assert_gradients(gradients, direction, slope, weights, 1e-4)


@pytest.mark.spread
@pytest.mark.parametrize("name", ["formula", "tree"])
def test_gradients_through_every_pass(name, device):
    kernel, given, direction, slope, weights = case(name)
    gradients = lw.vjp(kernel, tuple(direction))(**in_32_bits(given | seeds(weights)))
    assert_gradients(gradients, direction, slope, weights, 1e-4)


@pytest.mark.parametrize("name", ["formula", "convolution", "forces", "dense", "network", "waves"])
def test_long_sums_are_added_in_chunks(name, interpreter):
    kernel, given, direction, slope, weights = case(name, n=131)
    gradients = lw.vjp(kernel, tuple(direction)).check(**given, **seeds(weights))
    assert_gradients(gradients, direction, slope, weights, 1e-6)


@pytest.mark.parametrize(
    "name", ["clamped", "periodic", "chosen_edges", "resampled", "steps", "ping_pong"]
)
@pytest.mark.parametrize("sizes", [{"n": 1, "count": 1}, {"n": 2, "m": 1, "count": 0}])
def test_the_least_sizes(name, sizes):
    kernel, given, direction, slope, weights = case(name, **sizes)
    gradients = lw.vjp(kernel, tuple(direction)).check(**given, **seeds(weights))
    assert_gradients(gradients, direction, slope, weights, 1e-7)


@pytest.mark.parametrize("name", [*GATHERED.split(), "ping_pong", "chosen_edges", "many_scalars"])
def test_no_atomics_where_indices_can_be_solved(name):
    kernel, _, direction, _, _ = case(name)
    assert "atomic" not in lw.vjp(kernel, tuple(direction)).ir()


@pytest.mark.parametrize("name", ["dense", "tree", "tiled_pairs", "collectives"])
def test_a_browser_accepts_it(name, browser):
    kernel, _, direction, _, _ = case(name)
    browser.assert_accepts(lw.vjp(kernel, tuple(direction)).wgsl())


def test_subgroups(adapter):
    if not adapter.target.subgroups:
        pytest.skip("this adapter has no subgroups")
    kernel = lw.compile("""
@kernel(workgroup=64)
def mixed(x: f32[64], out: Out[f32[64]]):
    for _ in groups(1):
        own = x[local_id()]
        if subgroup_lane() != 3:
            own = subgroup_scan(own) + 2 * subgroup_shuffle(own, subgroup_lane() // 4)
        out[local_id()] = subgroup_sum(own) - subgroup_broadcast(own, 2) + 3 * own
""").mixed
    matrix = np.array([kernel(unit) for unit in np.eye(64, dtype="f4")])  # it is linear
    x = np.arange(64, dtype="f4")
    assert_allclose(lw.vjp(kernel)(x, d_out=x), matrix @ x)
    assert_allclose(lw.jvp(kernel)(x, d_x=x), x @ matrix)


SECOND_ORDER = (
    "formula clamped forces triangle in_place running_product repeated history tiled_pairs"
)


@pytest.mark.parametrize("name", [*SECOND_ORDER.split(), "waves", "host_sized"])
def test_second_derivatives(name, interpreter):
    kernel, given, direction, _, weights = case(name, n=4, count=3)
    arrays = tuple(x for x in direction if np.ndim(given[x]))
    first, given = lw.vjp(kernel, arrays), given | seeds(weights)
    slope = differences(first, given, direction)
    for found, expected in zip(
        listed(lw.jvp(first, tuple(direction))(**given, **by_free_name(direction, given))),
        slope.values(),
        strict=True,
    ):
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    weights = {x: noise(np.random.default_rng(1), y) for x, y in slope.items()}
    gradients = lw.vjp(first, tuple(direction)).check(**given, **seeds(weights))
    assert_gradients(gradients, direction, slope, weights, 1e-6)


def by_free_name(direction, taken):
    return {f"d2_{x}" if f"d_{x}" in taken else f"d_{x}": d for x, d in direction.items()}


@pytest.mark.parametrize("name", ["forces", "steps", "tree", "host_sized"])
def test_the_ir_of_a_derivative_compiles(name, interpreter):
    kernel, given, direction, slope, weights = case(name)
    text = lw.vjp(kernel, tuple(direction)).ir(T="f64")
    assert str(ir.parse(text)) == text
    gradients = listed(lw.compile(text)[f"{name}_vjp"](**given, **seeds(weights)))
    assert_gradients(gradients, direction, slope, weights, 1e-7)
