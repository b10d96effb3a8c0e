"""Python integers at which many-word arithmetic breaks, and a check of results against them."""

import itertools
import random

import numpy as np

import lanewise as lw

BN254 = 21888242871839275222246405745257275088696311157297823662689037894645226208583


def biased(rng, bits):
    """Runs of ones and zeros make carries travel, and quotient digits go wrong."""
    if rng.random() < 0.3:
        return rng.getrandbits(bits) >> rng.choice([0, rng.randrange(bits)])
    choices = [0, 0, 1, 2**31, 2**31 - 1, 2**32 - 1, 2**32 - 1, 2**32 - 2]
    words = [rng.choice([*choices, rng.getrandbits(32)]) for _ in range(8)]
    value = sum(word << 32 * k for k, word in enumerate(words)) % 2**bits
    return value >> rng.choice([0, 32 * rng.randrange(8), rng.randrange(bits)]) % bits


def integers(bits, arity, count=600, is_signed=False):
    """Columns of every combination of a few edges, and then of biased values."""
    rng = random.Random(bits)
    edges = [0, 1, 2, 2 ** (bits // 2), 2 ** (bits - 1), 2**bits - 2, 2**bits - 1]
    rows = [*itertools.product(edges, repeat=arity)]
    rows += ([biased(rng, bits) for _ in range(arity)] for _ in range(count))
    offset = 2 ** (bits - 1) * is_signed
    return [[(x + offset) % 2**bits - offset for x in column] for column in zip(*rows, strict=True)]


def listed(result):
    return (lw.to_ints(result) if np.ndim(result) == 2 else result).tolist()


def assert_computes(results, expected, *columns):
    """`expected` gives a tuple for each row of `columns`, with an item for each of `results`."""
    got = zip(*map(listed, results), strict=True)
    for row, found in zip(zip(*columns, strict=True), got, strict=True):
        assert found == tuple(expected(*row)), [hex(x) if type(x) is int else x for x in row]
