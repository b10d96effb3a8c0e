"""Draws arguments for the kernels of `differentiable.lw`, and takes finite differences of them."""

from functools import cache
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise.ir import dims
from lanewise.ir.headings import Kind
from lanewise.ir.types import axes_of
from lanewise.runtime.reference import ReferenceDevice

SIZES = {"n": 11, "m": 7, "k": 3, "count": 21}


@cache
def programs():
    return lw.load(Path(__file__).with_name("differentiable.lw"))


def noise(rng, like):
    real = rng.normal(size=np.shape(like))
    return real + 1j * rng.normal(size=np.shape(like)) if np.iscomplexobj(like) else real


def arguments(kernel, rng, **sizes):
    sizes, drawn = SIZES | sizes, {}
    for p in kernel._interface.parameters.values():
        core, axes = axes_of(p.type)
        if p.name in sizes:
            drawn[p.name] = sizes[p.name]
        elif p.kind is not Kind.OUT:
            shape = (*(dims.evaluate(axis, sizes) for axis in p.shape), *axes)
            drawn[p.name] = noise(rng, np.zeros(shape, complex if core.name == "Z" else float))[()]
    return drawn


def floats_in(given):
    return tuple(name for name, value in given.items() if not isinstance(value, int))


def in_32_bits(given):
    narrow = {name: "c8" if np.iscomplexobj(given[name]) else "f4" for name in floats_in(given)}
    return given | {name: given[name].astype(dtype) for name, dtype in narrow.items()}


def listed(results):
    return list(results) if isinstance(results, tuple) else [] if results is None else [results]


def outputs(kernel, given):
    """By name, with the `InOut` arrays."""
    given = {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in given.items()}
    with ReferenceDevice():
        made = iter(listed(kernel(**given)))
    return {
        p.name: given[p.name] if p.name in given else next(made) for p in kernel._interface.written
    }


def differences(kernel, given, direction, step=1e-6):
    def at(distance):
        return outputs(kernel, given | {x: given[x] + distance * d for x, d in direction.items()})

    above, below = at(step), at(-step)
    return {name: (above[name] - below[name]) / (2 * step) for name in above}


def seeds(values):
    return {f"d_{name}": value for name, value in values.items()}


def inner(left, right):
    return sum(np.vdot(a, b).real for a, b in zip(left, right, strict=True))
