"""Spells lowered IR as a shader. Nothing here changes what a program computes.

`shader` is the result: the code, and what a launch needs to know. `wgsl` or `spirv` writes it, with
the bindings and params that `resources` lays out. `portable` says which of a browser's optional
features and limits a kernel needs.
"""
