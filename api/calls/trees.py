"""Nested tuples, lists and dicts of arguments and results."""

from collections.abc import Callable, Iterator
from typing import Any


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([mapped(change, item) for item in tree])
    if kind is dict:
        return {key: mapped(change, item) for key, item in tree.items()}
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return kind._make(mapped(change, item) for item in tree)
    return change(tree)


def leaves(tree: Any) -> Iterator[Any]:
    if not issubclass(type(tree), (tuple, list, dict)):
        return iter((tree,))
    found: list[Any] = []
    mapped(found.append, tree)
    return iter(found)
