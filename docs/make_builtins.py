"""Prints builtins.md from the op table."""

from textwrap import fill

from lanewise.frontend.glossary import GLOSSARY

NOTES = {
    "General": "These work on vectors too, one component at a time.",
    "Integer": "The result has the operands' type.",
    "Float": "The constants are `inf`, `nan` and `pi`. [Floats](floats.md) has the accuracy.",
    "Vector and matrix": "Sums run from the first component to the last.",
    "Complex": "[Complex numbers](language.md#complex-numbers) lists the others that take them.",
    "Derivative": "[Derivatives](derivatives.md) explains them.",
    "Group": "These need a `groups` loop. [The language](language.md#groups) has their rules.",
    "Atomic": (
        "`element` is written `a[i]`, in any writable array, and is u32, i32, u64, i64 or "
        "(but for the bitwise ones) f32 or f64. Atomics are relaxed, and `atomic_cas` never fails "
        "spuriously. [Those on 64 bits](language.md#64-bit-atomics) depend on the device."
    ),
    "Subgroup": (
        "These need a `groups` loop and a device with subgroups, whose size matters. "
        "A lane number is taken modulo that size, and must name an active lane."
    ),
}


def escaped(doc):
    return doc.replace("|", "\\|")


def page():
    lines = ["# Built-ins", "", "`make docs` writes this page from the op table."]
    for group, note in NOTES.items():
        entries = [entry for entry in GLOSSARY.values() if entry.group == group]
        lines += ["", f"## {group}", "", fill(note, 100), "", "| Call | Gives |", "|---|---|"]
        lines += [f"| `{entry.usage}` | {escaped(entry.doc)} |" for entry in entries]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
