"""Derivatives, as Python calls them.

`entry` has the public functions. For a kernel or a Lanewise function they give one of the
`callables`, whose code `lanewise.ir.derivatives` makes. For a Python function, `pipelines` chains
those with the derivatives of `ops`.
"""
