"""Exports kernels as an ES module for browsers."""
