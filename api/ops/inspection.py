"""What the array API standard lets a library ask of this namespace."""

from typing import Any

import numpy as np

from lanewise.runtime import registry
from lanewise.runtime.device import Device

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class Info:
    """The namespace's capabilities, devices and dtypes. Every device has every dtype."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        return registry.device()

    def devices(self) -> tuple[Device, ...]:
        found = registry.devices()
        return tuple(dict.fromkeys([*found, registry.device()]))  # it may be a user's own

    def default_dtypes(self, *, device: Any = None) -> dict[str, Any]:
        registry.device(device)
        names = {
            "real floating": "f8",
            "complex floating": "c16",
            "integral": "i8",
            "indexing": "i8",
        }
        return {kind: np.dtype(name) for kind, name in names.items()}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, Any]:
        registry.device(device)
        every = map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split())  # noqa: SIM905
        return {each.name: each for each in every if kind is None or np.isdtype(each, kind)}


def __array_namespace_info__() -> Info:
    """Answers questions about capabilities, devices and dtypes."""
    return Info()
