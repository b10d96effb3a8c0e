"""Finds out by experiment what an adapter can be trusted with.

`verdicts` runs the kernels of `probe.lw`, and asks `float_probe` which guard keeps floats exact.
Both go through `runs`.
"""
