"""Runs a program with structs as plain Python over numpy. It uses nothing of Lanewise.

Every value is a view of a numpy array. Assigning a name copies, as does passing an argument.
"""

import ast
from itertools import product

import numpy as np

from fuzz.oracle import Type
from fuzz.programs import GROUP
from support import numbers

DTYPES = numbers.DTYPES | {"c64": np.dtype("c8"), "u128": np.dtype(("u8", 2))}
_ATOMICS = {"add": np.add, "xor": np.bitwise_xor, "min": np.minimum, "max": np.maximum}
_METHODS = {}


class Value(np.ndarray):
    """An array with fields, swizzles and methods as its attributes."""

    def __getitem__(self, key):
        key = key if isinstance(key, str) else (*(key if isinstance(key, tuple) else [key]), ...)
        return super().__getitem__(key)

    def __setitem__(self, key, value):
        value = np.array(_plain(value))
        assert (value.dtype, value.shape) == (self[key].dtype, self[key].shape)
        super().__setitem__(key, value)

    def _key(self, name):
        if self.dtype.names:
            return name
        return ["xyzw".index(letter) for letter in name] if name[1:] else "xyzw".index(name)

    def __getattr__(self, name):
        if name in _METHODS:
            return lambda *args: _METHODS[name](*map(copied, (self, *args)))
        if name.startswith("_"):
            raise AttributeError(name)
        return self[self._key(name)]

    def __setattr__(self, name, value):
        self[self._key(name)] = value

    def __array_wrap__(self, array, context=None, return_scalar=False):
        return array.view(Value)


def _plain(value):
    return np.stack([_plain(x) for x in value]) if isinstance(value, list) else np.asarray(value)


def copied(value):
    if isinstance(value, tuple):
        return tuple(map(copied, value))
    return value if type(value) is int else np.array(_plain(value)).view(Value)


class Named:
    """A type. Indexing gives a fixed array of it, and a call builds or casts."""

    def __init__(self, dtype):
        self.dtype = np.dtype(dtype)

    def __getitem__(self, size):
        return Named((self.dtype.base, (size, *self.dtype.shape)))

    def __call__(self, *items, **fields):
        base, whole = self.dtype.base, np.zeros((), self.dtype).view(Value)
        for name, value in fields.items():
            whole[name] = value
        if fields or items[1:]:
            return whole if fields else copied(list(items))
        if self.dtype.shape:  # the words of a u128
            return copied(np.array([items[0], 0], base))
        source = np.asarray(items[0])
        cast = [Type(base)(x.item() if type(items[0]) is int else x) for x in source.flat]
        return copied(np.array(cast, base).reshape(source.shape))


class _Family:
    def __init__(self, *axes):
        self.axes = axes

    def __getitem__(self, key):
        element, *axes = key if isinstance(key, tuple) else (key, *self.axes)
        return Named((element.dtype, tuple(axes)))


def _struct(definition):
    fields = definition.__annotations__.items()
    _METHODS.update((k, x) for k, x in vars(definition).items() if k.startswith("method"))
    return Named(np.dtype([(name, type_.dtype) for name, type_ in fields], align=True))


def _in_groups(count, lane, tile):
    for group in range(count):
        np.asarray(tile)[...] = np.zeros_like(tile)
        lanes = [lane(group, lambda k=k: k) for k in range(GROUP)]
        for each in lanes * 2:
            next(each, None)


class _AsPython(ast.NodeTransformer):
    def visit_ClassDef(self, node):
        node.decorator_list = [ast.Name("_struct", ast.Load())]
        return self.generic_visit(node)

    def visit_FunctionDef(self, node):
        node.decorator_list, node.returns = [], None
        for parameter in node.args.args:
            parameter.annotation = None
        return self.generic_visit(node)

    def visit_List(self, node):
        return _copy(self.generic_visit(node))

    def visit_Assign(self, node):
        node.value = _copy(self.visit(node.value))
        return node

    def visit_AugAssign(self, node):
        value = ast.parse(ast.unparse(ast.BinOp(node.target, node.op, node.value)), mode="eval")
        return self.visit(ast.Assign([node.target], value.body, lineno=0))

    def visit_Expr(self, node):
        text = ast.unparse(node)
        if text.startswith("atomic_"):
            place, value = map(ast.unparse, node.value.args)
            return self.visit(
                ast.parse(f"{place} = {node.value.func.id}({place}, {value})").body[0]
            )
        return ast.Expr(ast.Yield()) if text == "barrier()" else node

    def visit_For(self, node):
        self.generic_visit(node)
        if node.iter.func.id != "groups":
            return node
        count = ast.unparse(node.iter.args[0])
        code = ast.parse(f"def lane(g, local_id): pass\n_in_groups({count}, lane, tile)").body
        code[0].body = node.body
        return code


def _copy(node):
    return ast.Call(ast.Name("_copied", ast.Load()), [node], [])


def run(case):
    """The arrays that the kernel writes."""
    arguments = {name: copied(value) for name, value in case.arguments.items()}
    arguments["out_more"] = np.zeros_like(arguments["out_more"])
    names = {name: Named(dtype) for name, dtype in DTYPES.items()}
    names |= {f"vec{size}": _Family(size) for size in (2, 3, 4)} | {"mat": _Family()}
    names |= {f"atomic_{name}": combine for name, combine in _ATOMICS.items()}
    names |= dict.fromkeys(["local", "shared"], lambda type_, size: np.zeros(size, type_.dtype))
    names |= {
        "n": len(arguments["out"]),
        "grid": lambda *sizes: product(*map(range, sizes)) if sizes[1:] else range(*sizes),
        "dot": lambda a, b: copied(a @ b),
        "_struct": _struct,
        "_copied": copied,
        "_in_groups": _in_groups,
    }
    exec(ast.unparse(ast.fix_missing_locations(_AsPython().visit(ast.parse(case.text)))), names)
    names["main"](**arguments)
    return {name: np.asarray(x) for name, x in arguments.items() if name.startswith("out")}
