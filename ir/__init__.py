"""The intermediate representation. `__all__` is public, and docs/ir.md is its manual.

`types` and `nodes` define it, with `dims` for sizes and `headings` for parameters. `ops` is the
table of instructions; its rows are made of `signatures`, `numerics` and `intervals`. IR is made by
a `builder`, which applies `folding` and `inference`, and changed by a `rewriter`; a `host` gathers
a kernel's arguments. `effects` and `callgraph` answer questions about it. `verifier` checks its
form, `placement` what may run where, and `validate` whether a `target` can run it. `reports` and
`reciprocals` are what a running kernel and the host must agree on, and `schedule` says when each
loop runs.

IR from outside comes as `text` or from a `kernel_builder`, is held in a `module`, and must pass
`runnable` before it is compiled.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from lanewise.ir.types import (
    BF16,
    BOOL,
    C64,
    C128,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    U128,
    U256,
    VOID,
    Fixed,
    Matrix,
    Scalar,
    Struct,
    Tuple,
    Type,
    Vector,
)

if _TYPE_CHECKING:
    from lanewise.ir.builder import Builder
    from lanewise.ir.kernel_builder import FunctionBuilder, KernelBuilder
    from lanewise.ir.module import Module, parse, verify
    from lanewise.ir.nodes import Buffer, Function, Inst, Kernel, Var, constant
    from lanewise.ir.rewriter import Rewriter

# `import lanewise` needs only the types.
_LAZY = {
    "Builder": "builder",
    "Rewriter": "rewriter",
    **dict.fromkeys(("FunctionBuilder", "KernelBuilder"), "kernel_builder"),
    **dict.fromkeys(("Module", "parse", "verify"), "module"),
    **dict.fromkeys(("Buffer", "Function", "Inst", "Kernel", "Var", "constant"), "nodes"),
}

__all__ = [  # noqa: RUF022
    "BF16", "BOOL", "C64", "C128", "F16", "F32", "F64", "I8", "I16", "I32", "I64",
    "U8", "U16", "U32", "U64", "U128", "U256",
    "VOID", "Fixed", "Matrix", "Scalar", "Struct", "Tuple", "Type", "Vector",
    "Buffer", "Function", "Inst", "Kernel", "Module", "Var",
    "Builder", "FunctionBuilder", "KernelBuilder", "Rewriter", "constant", "parse", "verify",
]  # fmt: skip


def __getattr__(name: str) -> _Any:
    if name in _LAZY:
        return getattr(_import_module(f"lanewise.ir.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'lanewise.ir' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
