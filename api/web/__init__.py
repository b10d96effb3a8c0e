"""Exports kernels as an ES module for browsers.

`exporting` writes the folder. `manifest` describes kernels, and `graphs` fused functions, as JSON
that the module's JavaScript interprets. `typings` writes the TypeScript declarations.
"""
