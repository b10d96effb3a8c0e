"""Spells lowered IR as a shader. Nothing here changes what a program computes.

`shader` is the result: the text, and what a launch needs to know. `wgsl` writes it. `portable` says
which of a browser's optional features and limits a kernel needs.
"""
