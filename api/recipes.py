"""Opens the pickles of version 0.1, which name `lanewise.recipes.restore`."""

from typing import Any

from lanewise.calls.kernels import Kernel
from lanewise.calls.recipes import Recipe, declaration_of
from lanewise.calls.ufuncs import Function
from lanewise.module import Module


def restore(recipe: Recipe, options: tuple[tuple[str, Any], ...]) -> Any:
    if recipe[0] == "module" and recipe[2] is None:
        return Module._restore(recipe[1], options)
    return (Kernel if declaration_of(recipe).is_kernel else Function)._restore(recipe, options)
