"""A front end of another kind: filters over a table's columns, built straight into the IR."""

import ast
from functools import reduce

import numpy as np

import lanewise as lw
from lanewise import ir

TYPES = {"bool": ir.BOOL, "uint8": ir.U8, "int32": ir.I32, "int64": ir.I64, "float64": ir.F64}
# fmt: off
OPS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "neg",
}
# fmt: on


def compile_filter(expression, dtypes):
    """A kernel that takes the columns by name, and gives a mask of the rows and their count."""
    b = ir.KernelBuilder("select", doc=expression)
    columns = {name: b.input(name, TYPES[dtype.name], "rows") for name, dtype in dtypes.items()}
    mask, count = b.output("mask", ir.BOOL, "rows"), b.output("count", ir.U32, 1)

    def apply(operator, *operands):
        """The IR converts nothing by itself, so this is where numpy's promotion is chosen."""
        kinds = (x.type.dtype if isinstance(x, ir.Inst) else x for x in operands)
        common = TYPES[np.result_type(*kinds).name]
        return b.op(OPS[type(operator)], *(b.cast(x, common) for x in operands))

    def build(node):
        match node:
            case ast.Name(name):
                return b.load(columns[name], row)
            case ast.Constant(number):
                return number
            case ast.UnaryOp(operator, operand):
                return apply(operator, build(operand))
            case ast.BinOp(left, operator, right):
                return apply(operator, build(left), build(right))
            case ast.BoolOp(operator, operands):
                return reduce(lambda x, y: apply(operator, x, y), map(build, operands))
            case ast.Compare(first, operators, rest):
                values = [build(first), *map(build, rest)]
                tests = map(apply, operators, values, values[1:])
                return reduce(lambda x, y: b.op("and", x, y), tests)
        raise ValueError(f"a filter cannot hold `{ast.unparse(node)}`")

    with b.grid("rows") as (row,):
        keep = build(ast.parse(expression, mode="eval").body)
        b.store(mask, [row], keep)
        with b.when(keep):
            b.atomic("atomic_add", count, [0], 1)
    return lw.compile(b.finish()).select


def main():
    rng = np.random.default_rng(0)
    table = {
        "price": rng.uniform(0, 50, 100_000),
        "quantity": rng.integers(0, 20, 100_000, np.uint8),
        "customer": rng.integers(-(2**62), 2**62, 100_000),
    }
    expression = "100 < price * quantity <= 400.5 and not customer % 7 == 3"
    select = compile_filter(expression, {name: column.dtype for name, column in table.items()})
    mask, count = select(**table)

    total = table["price"] * table["quantity"]
    expected = (total > 100) & (total <= 400.5) & (table["customer"] % 7 != 3)
    np.testing.assert_array_equal(mask, expected)
    assert count[0] == expected.sum()
    print(select.ir())
    print(f"{count[0]:,} rows match; the mask equals numpy's.")


if __name__ == "__main__":
    main()
