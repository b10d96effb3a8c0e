"""The functions of the `lanewise.linalg` library, to call or for decorated functions to import."""

from lanewise.module import compile as _compile

__all__ = ["eigh", "polar", "svd"]
_library = _compile(f"from lanewise.linalg import {', '.join(__all__)}")
eigh, polar, svd = (_library[_name] for _name in __all__)
