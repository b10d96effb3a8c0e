"""Rewrites the last section of ir.md from the op table."""

from collections import defaultdict
from pathlib import Path

from lanewise.ir import signatures
from lanewise.ir.ops import OPS
from lanewise.ir.types import VOID

PAGE = Path(__file__).with_name("ir.md")
HEADING = "## Ops\n"
INTRODUCTION = """
`make docs` writes this section from the op table. `T` is any one type of the kinds listed: bool,
unsigned, signed, float or complex. `E` is the type of the array's elements.
"""
# How the reference shows each rule that is a function, by that function's name.
RULES = {
    "first": "T",
    "own": "T",
    "indices": "x[i, ...]",
    "_element": "E",
    "_element_if_used": "E",
    "_element_and_flag": "tuple[E, bool]",
    "_chunk": "tuple[E, ...]",
    "_component": "a component",
    "_item": "its type",
}
# The ops whose text has more than their operands in a row.
FORMS = {
    "const": "`5`, `u64(5)`, `$NAME`",
    "arg": "`$name`",
    "param": "`%name`",
    "construct": "`construct a, ...`",
    "extract": "`extract a, 0`",
    "call": "`call f(a, ...)`",
    "get": "`get v`",
    "set": "`set v, a`",
    "bind": "`bind $name, a`",
    "if": "`if a:`",
    "for": "`for %i in range(a, b, c):`",
    "loop": "`loop:`",
    "return": "`return`, `return a`",
    "clear": "`clear x`",
    "fault": '`fault "text"`',
    "print": '`print "text", a, ...`',
    "load_chunk": "`load_chunk x[i]`",
    "store_chunk": "`store_chunk x[i], a`",
    "load_part": "`load_part x[i, k]`",
    "store_part": "`store_part x[i, k], a`",
}


def shown(rule):
    return RULES[rule.__name__] if callable(rule) else str(rule)


def description(op):
    signature = op.signature
    if op.name in FORMS:
        return FORMS[op.name], "", op.doc
    types = ", ".join(map(shown, signature.operands))
    types += "" if signature.result == VOID else f" → {shown(signature.result)}"
    is_generic = signatures.T in signature.operands or signatures.indices in signature.operands
    kinds = " ".join(op.kinds) if is_generic or op.name == "select" else ""
    return types.strip(), kinds, op.doc.replace("|", "\\|")


def table(ops):
    names = defaultdict(list)
    for op in ops:
        names[description(op)].append(f"`{op.name}`")
    rows = (f"| {' '.join(group)} | {' | '.join(key)} |" for key, group in names.items())
    return "\n".join(["| Op | Takes and gives | Kinds | Meaning |", "|---|---|---|---|", *rows])


def page():
    early, late = ([op for op in OPS.values() if op.is_lowered == flag] for flag in (False, True))
    above = PAGE.read_text("utf-8").partition(HEADING)[0]
    lowered = "### Ops of later stages"
    return f"{above}{HEADING}{INTRODUCTION}\n{table(early)}\n\n{lowered}\n\n{table(late)}\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
