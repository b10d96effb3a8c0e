"""A pass of one's own, which points at the expression that first makes a NaN."""

from functools import reduce

import numpy as np

import lanewise as lw
from lanewise import ir

ARITHMETIC = ("add", "sub", "mul", "div", "sqrt", "log", "pow")
SOURCE = """
@kernel
def roots(a: f32[n], b: f32[n], c: f32[n], out: Out[f32[n]]):
    for i in grid(n):
        discriminant = b[i] * b[i] - 4 * a[i] * c[i]
        out[i] = (sqrt(discriminant) - b[i]) / (2 * a[i])
"""


class FindNaNs(ir.Rewriter):
    """Adds a check after each float operation: a NaN may pass through it, but not start there."""

    def rewrite(self, inst, args):
        result, b = super().rewrite(inst, args), self.b
        if inst.op in ARITHMETIC and inst.type in (ir.F32, ir.F64):
            was_nan = reduce(lambda x, y: b.op("or", x, y), (b.op("isnan", x) for x in args))
            with b.when(b.op("and", b.op("isnan", result), b.op("not", was_nan))):
                b.fault(f"this `{inst.op}` made a NaN")
        return result


def main():
    roots = lw.compile(SOURCE, passes=[FindNaNs()]).roots
    a, b, c = np.random.default_rng(0).uniform(1, 2, (3, 1000)).astype(np.float32)
    b += 4
    np.testing.assert_allclose(roots(a, b, c), (np.sqrt(b * b - 4 * a * c) - b) / (2 * a), 1e-4)
    print("With real roots, the result equals numpy's. With one pair of complex roots:")

    b[500] = 0
    try:
        roots(a, b, c)
    except lw.KernelError as problem:
        assert "this `sqrt` made a NaN" in str(problem)
        print(problem)
    else:
        raise AssertionError("the NaN went unreported")


if __name__ == "__main__":
    main()
