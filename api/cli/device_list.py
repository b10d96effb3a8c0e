"""What `lanewise devices` says."""

import warnings
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from typing import Any

from lanewise.base.errors import DeviceError
from lanewise.runtime import registry

_FEATURES = ("int64", "int64_atomics", "f16", "f64", "f32_atomics", "subgroups")


def records() -> list[dict[str, Any]]:
    current, found, indices = None, [], count()
    # People run this command to diagnose a bad LANEWISE_DEVICE or a warning, so neither may get in
    # its way.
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
    name = record["name"]
    name += f" ({record['backend']})" if name != record["backend"] else ""
    lines = [
        f"{'-' if record['index'] is None else record['index']}: {name}, {record['kind']}"
        + (", the default" if record["default"] else ""),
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
        notes += ["fused fma"] if probe["fuses_fma"] else []
        notes += ["rounds to f16"] if probe["rounds_f16"] else []
        notes += [f"subgroups of {probe['subgroup_size']}"] if probe["subgroup_size"] else []
        notes.append(f"exact floats by the {probe['f32_guard']} guard")
        lines.append(f"probe: {', '.join(notes)}")
        if faults := [name.replace("_", " ") for name in probe["compiler_faults"]]:
            lines.append(f"worked around: its shader compiler {', '.join(faults)}")
        if probe["exact_f64"]:
            lines.append(f"f64 in hardware: {', '.join(probe['exact_f64'])}")
        if probe["int64_problem"]:
            lines.append(f"its own 64-bit types are not used, because {probe['int64_problem']}")
    return "\n   ".join(lines)
