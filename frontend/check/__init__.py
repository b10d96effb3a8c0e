"""Walks the syntax tree, reports its errors, and builds the IR.

A `unit` is a file. It reads its `constants`, and each `def`'s `annotations`. `instances` then has
`functions` or `kernels` build a body, once for each specialisation, in a `context`. A body is made
of `statements`, `assignments` and `iteration`; those hold `expressions`, which lead to `arrays`,
`calls` and `builtins`. `whole_program` and `generic_probe` come last. `advice` suggests fixes.
"""
