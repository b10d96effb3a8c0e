"""What `lanewise devices` says."""

import warnings
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from typing import Any

from lanewise.base.errors import DeviceError
from lanewise.runtime import registry

_FEATURES = ("int64", "int64_atomics", "f16", "f64", "subgroups")


def records() -> list[dict[str, Any]]:
    current, found, indices = None, [], count()
    # This is the command for finding a better LANEWISE_DEVICE, and for seeing the warnings' causes.
    with suppress(DeviceError), warnings.catch_warnings(action="ignore"):
        current = registry.device()
    for device in registry.candidates():
        target = asdict(device.target)
        found.append(
            {
                "index": None if registry.problem_of(device) else next(indices),
                "name": device.name,
                "backend": device.backend,
                "kind": device.kind,
                "driver": device.driver,
                "default": device is current,
                "features": [feature for feature in _FEATURES if target[feature]],
                "limits": {key: value for key, value in target.items() if key.startswith("max_")},
                "probe": device.verdict and asdict(device.verdict),
            }
        )
    return found


def show(record: dict[str, Any]) -> str:
    limits, probe = record["limits"], record["probe"]
    name = record["name"] + f" ({record['backend']})" * (record["name"] != record["backend"])
    lines = [
        f"{'-' if record['index'] is None else record['index']}: {name}, {record['kind']}"
        + ", the default" * record["default"],
        f"driver: {record['driver']}",
        f"features: {', '.join(record['features']) or 'none'}",
        f"limits: {limits['max_workgroup_lanes']:,} lanes a group, "
        f"{limits['max_shared_bytes'] >> 10:,} KiB shared, {limits['max_storage_buffers']:,} "
        f"arrays of {limits['max_binding_bytes'] >> 20:,} MiB",
    ]
    if probe and probe["problem"]:
        lines.append(f"probe: never used, because {probe['problem']}")
    elif probe:
        notes = [f"all {probe['words_checked']:,} words right"]
        notes += ["fused fma"] * probe["fuses_fma"] + ["rounds to f16"] * probe["rounds_f16"]
        notes += [f"subgroups of {probe['subgroup_size']}"] * bool(probe["subgroup_size"])
        notes.append(f"exact floats by the {probe['f32_guard']} guard")
        lines.append(f"probe: {', '.join(notes)}")
        if probe["exact_f64"]:
            lines.append(f"f64 in hardware: {', '.join(probe['exact_f64'])}")
        if probe["int64_problem"]:
            lines.append(f"its own 64-bit types are not used, because {probe['int64_problem']}")
    return "\n   ".join(lines)
