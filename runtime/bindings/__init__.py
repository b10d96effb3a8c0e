"""Bindings to wgpu.

`webgpu` is the small interface that the runtime uses. `native` provides it through wgpu-native's C
functions, with `aside` for compiling on other threads; `public` provides it through wgpu-py.
"""
