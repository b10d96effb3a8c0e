"""Runs the IR with numpy, at any stage.

`lockstep` is the interpreter, and `lane_memory` its arrays and atomics. `checker` extends it for
`kernel.check`: it finds races with `shadow`, and wrapped `int`s with `overflow`.
`host_code` runs the scalar code between a kernel's steps, fast enough for every launch.
"""
