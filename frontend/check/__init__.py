"""Walks the syntax tree, reports its errors, and builds the IR.

`unit` stands for one file. It reads top-level values with `constants` and `classes`, and signatures
with `annotations`. `instances` has `functions` or `kernels` build a body once for each
specialisation, keeping its state in a `context`. `statements`, `assignments` and `iteration` check
the body, and call on `expressions`, `arrays`, `calls` and `builtins`. `selection` finds the part
that an index or a name stands for, and `changes` stores into it. `constructors` and `structs` build
values, and `geometry` has the built-ins of vectors and matrices. `generic_probe` checks generic
code that has no caller, and `advice` suggests fixes.
"""
