"""Writes the files that tell type checkers and editors the language's names."""

import json
from pathlib import Path
from textwrap import fill

import lanewise
from lanewise.explain.lexers import IR_KEYWORDS, IR_TYPES
from lanewise.frontend.glossary import GLOSSARY

ROOT = Path(__file__).parents[1]
NOTICE = "`make docs` writes this file from the op table."
STUB_HEAD = f'''"""The language's names, for type checkers. {NOTICE}

Lanewise checks a kernel's types itself, by numpy's rules, so here every value is `Any`. A name that
comes from a module's `__getattr__` is the one thing that mypy and pyright both take as a type and
as a value, so the types borrow that of `dimensions`.
"""

from collections.abc import Iterator
from typing import Any

from lanewise import dimensions as _anything
'''
LOOPS = ("grid", "groups", "range", "ndrange", "unroll")
# What these take beyond the operands of their ops.
PARAMETERS = {
    **dict.fromkeys(("min", "max"), "a, *others"),
    **dict.fromkeys(("pow", "add_carry", "sub_borrow"), "a, b, c=None"),
    "round": "a, digits=None",
}


def declared(entry):
    if entry.kind != "function":
        value = ": float" if entry.kind == "constant" else f" = _anything.{entry.name}"
        return f'{entry.name}{value}\n"""{entry.doc}"""\n'
    names = filter(None, PARAMETERS.get(entry.name, entry.parameters).split(", "))
    typed = [f"{name.partition('=')[0]}: Any{' = ...' * ('=' in name)}" for name in names]
    is_open = any(name.startswith("*") for name in typed)
    if len(typed) > is_open:  # built-ins take no keywords
        typed.insert(len(typed) - is_open, "/")
    result = "Iterator[Any]" if entry.name in LOOPS else "Any"
    return f'def {entry.name}({", ".join(typed)}) -> {result}:\n    """{entry.doc}"""\n'


def stub():
    entries = [entry for entry in GLOSSARY.values() if entry.name not in lanewise.__all__]
    listed = fill(f"__all__: list[str] = {json.dumps([entry.name for entry in entries])}", 100)
    return "\n".join([STUB_HEAD, f"{listed}\n", *map(declared, entries)])


def names_of(kind):
    return [name for name, entry in GLOSSARY.items() if entry.kind == kind]


def any_of(names, scope, after=""):
    return {"match": rf"(?<![.\w])(?:{'|'.join(names)})\b{after}", "name": scope}


def grammar(scope, patterns, **more):
    return json.dumps(
        {"comment": NOTICE, "scopeName": scope, **more, "patterns": patterns}, indent=2
    )


def source_grammar():
    # An injection, since Python's rules for calls and annotations would not look at others.
    own = [
        any_of(names_of("type"), "support.type.lanewise"),
        any_of(names_of("function"), "support.function.lanewise", r"(?=\s*\()"),
        any_of(names_of("constant"), "constant.language.lanewise"),
    ]
    where = "L:source.lanewise - comment - string - meta.function.decorator"
    injections = {where: {"patterns": own}}
    return grammar("source.lanewise", [{"include": "source.python"}], injections=injections)


def ir_grammar():
    patterns = [
        {"match": "#.*", "name": "comment.line.number-sign.lwir"},
        {"match": r"\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'", "name": "string.quoted.lwir"},
        {"match": r"[%$][\w.]+", "name": "variable.other.lwir"},
        any_of(IR_KEYWORDS, "keyword.control.lwir"),
        any_of(IR_TYPES, "support.type.lwir"),
        {"match": r"\b\d[\w.+-]*", "name": "constant.numeric.lwir"},
    ]
    return grammar("source.lwir", patterns)


def vim_syntax():
    lines = [f'" {NOTICE}', "runtime! syntax/python.vim", "silent! syntax clear pythonBuiltin"]
    for kind, group in (("type", "Type"), ("function", "Function"), ("constant", "Constant")):
        lines.append(f"syntax keyword lanewise{group} {' '.join(names_of(kind))}")
        lines.append(f"highlight default link lanewise{group} {group}")
    return "\n".join([*lines, 'let b:current_syntax = "lanewise"', ""])


def files():
    return {
        ROOT / "api/word_types.pyi": stub(),
        ROOT / "editors/vscode/lanewise.tmLanguage.json": source_grammar() + "\n",
        ROOT / "editors/vscode/lwir.tmLanguage.json": ir_grammar() + "\n",
        ROOT / "editors/neovim/syntax/lanewise.vim": vim_syntax(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, "utf-8")
