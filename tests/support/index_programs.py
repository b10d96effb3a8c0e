"""Random sequences of indexing and assignment, which run alike on numpy's arrays and on ours."""

import numpy as np

import lanewise as lw
from lanewise import ops

RECORD = np.dtype([("a", "u1"), ("v", "f4", (2,)), ("z", "c8"), ("k", "i2")], align=True)


def filled(shape, dtype, start=0):
    """Small numbers, which every dtype holds exactly."""
    numbers = ((np.arange(np.prod(shape, dtype=int)) * 7 + start) % 101).reshape(shape)
    dtype = np.dtype(dtype)
    if dtype.names:
        array = np.zeros(shape, dtype)
        for k, name in enumerate(dtype.names):
            array[name] = filled(array[name].shape, dtype[name].base, start + k)
        return array
    values = (
        numbers % 3 == 0
        if dtype.kind == "b"
        else numbers + 1j * (numbers % 5)
        if dtype.kind == "c"
        else numbers
    )
    return np.array(values, dtype)


def a_slice(rng, size):
    if size and rng.random() < 0.8:
        low, high = sorted([rng.randrange(size), rng.randrange(size)])
        step = rng.choice([1, 1, 2, -1, -2, 3])
        return slice(low, high + 1, step) if step > 0 else slice(high, low - 1 - size, step)
    bounds = [None, None, *range(-size - 1, size + 2)]
    return slice(rng.choice(bounds), rng.choice(bounds), rng.choice([None, 1, -1, 2]))


def a_key(rng, shape, arrays, masks=True):
    """It may be one that numpy refuses, if its arrays do not broadcast."""
    items, axis, length = [], 0, rng.randint(1, 5)
    while axis < len(shape) and rng.random() < 0.9:
        size, kind = shape[axis], rng.random()
        if kind < 0.08:
            items.append(None)
            continue
        if kind < 0.16 and not any(item is ... for item in items):
            items.append(...)
            axis += rng.randint(0, len(shape) - axis)
            items += [a_slice(rng, size) for size in shape[axis:]]
            break
        if kind < 0.33 and size:
            items.append(rng.randrange(-size, size))
        elif kind < 0.62 and arrays and size:
            own = rng.choice([(length,), (length,), (2, 1), (2, length)])
            drawn = [rng.randrange(-size, size) for _ in range(np.prod(own))]
            items.append(np.array(drawn, rng.choice(["i8", "i8", "i4"])).reshape(own))
        elif kind < 0.72 and arrays and masks:
            own = shape[axis : axis + rng.randint(0, 2)]
            flags = [rng.random() < 0.6 for _ in range(np.prod(own, dtype=int))]
            items.append(np.array(flags, bool).reshape(own))
            axis += len(own) - 1
        else:
            items.append(a_slice(rng, size))
        axis += 1
    return items[0] if len(items) == 1 and rng.random() < 0.7 else tuple(items)


def on_device(key):
    if isinstance(key, tuple):
        return tuple(map(on_device, key))
    return lw.to_device(key) if isinstance(key, np.ndarray) else key


def library_of(array):
    return ops if isinstance(array, lw.Array) else np


def a_view(rng, array):
    """A function that makes a view of an array with this shape."""
    ndim, kind = array.ndim, rng.randrange(9)
    if kind == 0:
        order = rng.sample(range(ndim), ndim)
        return lambda x: library_of(x).permute_dims(x, order)
    if kind == 1 and ndim:
        axis = rng.randrange(ndim)
        return lambda x: library_of(x).flip(x, axis)
    if kind == 2 and array.size:
        first = rng.choice([k for k in range(1, array.size + 1) if array.size % k == 0])
        return lambda x: x.reshape(first, -1)
    if kind == 3 and array.dtype.kind == "c":
        part = rng.choice(["real", "imag"])
        return lambda x: getattr(x, part)
    if kind == 3 and array.dtype.names:
        name = rng.choice(array.dtype.names)
        return lambda x: x[name]
    key = a_key(rng, array.shape, arrays=False)
    key = (*key, None) if isinstance(key, tuple) else (key, None)
    return lambda x: x[key]


def a_window(rng, array, shape):
    """A key that takes a view with that shape, or None."""
    if array.ndim != len(shape) or any(
        a < b or not b for a, b in zip(array.shape, shape, strict=True)
    ):
        return None
    starts = [rng.randint(0, a - b) for a, b in zip(array.shape, shape, strict=True)]
    return (*(slice(start, start + size) for start, size in zip(starts, shape, strict=True)), ...)


def a_step(rng, arrays, place_keys, masks=True):
    """A function that changes a list like `arrays`: it writes to one, or adds one."""
    k = rng.randrange(len(arrays))
    array, kind = arrays[k], rng.random()
    if kind < 0.25:
        view = a_view(rng, array)
        return lambda xs: xs.append(view(xs[k]))
    key = a_key(rng, array.shape, arrays=rng.random() < 0.5, masks=masks)
    try:
        shape = array[key].shape
    except IndexError:
        return a_step(rng, arrays, place_keys, masks)
    placed = on_device(key) if place_keys and rng.random() < 0.6 else key

    def at(xs):
        return placed if isinstance(xs[k], lw.Array) else key

    if kind < 0.4:
        return lambda xs: xs.append(
            xs[k][at(xs)] if shape else library_of(xs[k]).reshape(xs[k][at(xs)], 1).copy()
        )
    others = [j for j, x in enumerate(arrays) if x.dtype == array.dtype and a_window(rng, x, shape)]
    if others and rng.random() < 0.7:
        j = rng.choice(others)
        window, flips = a_window(rng, arrays[j], shape), rng.random() < 0.3 and bool(shape)

        def value(xs):
            found = library_of(xs[j]).flip(xs[j][window]) if flips else xs[j][window]
            # For some keys numpy itself does not copy a value that overlaps the target.
            return found.copy() if isinstance(found, np.ndarray) else found
    else:
        own = shape[rng.randint(0, len(shape)) :] if rng.random() < 0.5 else shape
        data = filled(own, array.dtype, rng.randrange(50))
        given = data if own or array.dtype.names else data.item()

        def value(_):
            return given

    def assign(xs):
        xs[k][at(xs)] = value(xs)

    def update(xs):
        xs[k][at(xs)] += value(xs)

    return update if array.dtype.kind in "uifc" and rng.random() < 0.4 else assign


def a_program(rng, dtype, length, place_keys=True, masks=True):
    """The first array, the steps, and the arrays that numpy ends with."""
    shape = tuple(rng.randint(2, 6) for _ in range(rng.randint(1, 4)))
    arrays, steps = [filled(shape, dtype)], []
    for _ in range(length):
        steps.append(a_step(rng, arrays, place_keys, masks))
        steps[-1](arrays)
    return filled(shape, dtype), steps, arrays


def run(first, steps):
    arrays = [first]
    for step in steps:
        step(arrays)
    return arrays


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_array_equal(ours.numpy(), theirs)
