"""Kernels that are written in `.py` files.

`decorators` has `@lw.kernel` and `@lw.function`, and `structs` has `@lw.struct`. `source_text`
finds the text of a `def`, and `captures` the values of the names that it takes from around it.
`collecting` lets `lanewise check` see them all.
"""
