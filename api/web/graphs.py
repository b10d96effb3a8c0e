"""Describes a launch graph, with the shapes that it was made for, as one exported function."""

from base64 import b64encode
from dataclasses import replace
from typing import Any

import numpy as np

from lanewise.array import records
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls import trees
from lanewise.calls.callables import Compiled
from lanewise.calls.staging import Allocation, Stage, StagedLaunch, allocation_of
from lanewise.calls.view_binding import is_view
from lanewise.graphs.arguments import Register
from lanewise.graphs.graph import Graph
from lanewise.graphs.recording import Recording
from lanewise.graphs.struct_scalars import field_of, is_struct, numbers_of, rebuilt
from lanewise.ir.parts import in_parts
from lanewise.ir.target import WEBGPU
from lanewise.ir.types import F64, I64, U64, U128, U256, Scalar, Struct, axes_of, from_dtype, leaves
from lanewise.ops.elementwise import as_operand
from lanewise.web.manifest import Manifest, keys_of
from lanewise.web.type_names import STRUCT_PREFIX, Json, TypeNames, added_axes, number


def describe_graph(graph: Graph, manifest: Manifest) -> Json:
    graph = _for_browsers(graph) if graph._is_planned else graph
    name, recording, placement = graph.__name__, graph._recording, graph._placement
    inputs = graph._registers[: len(recording.names)]
    arrays = [allocation_of(value) for value in inputs if isinstance(value, Array)]
    obstacles = {
        "a kernel takes a scalar from a device array": any(x.deferred for x in graph._after),
        "an array is too large for one binding, or a kernel prints between its loops": (
            not graph._is_planned
        ),
        "an argument is a view; make the graph with a copy of it": any(map(is_view, inputs)),
        "two of its arguments are one array": len(set(arrays)) < len(arrays),
    }
    for obstacle in (text for text, applies in obstacles.items() if applies):
        raise ArgumentError(f"`{name}` cannot be exported: {obstacle}")

    sources, fixed = _scalar_sources(graph)
    types = manifest.types
    parameters = [_parameter(graph, k, x, k in fixed, types) for k, x in enumerate(inputs)]
    described = [_given(graph, block, types) for block in placement.given]
    described += [{"type": "u8", "shape": [size]} for size in placement.sizes]
    shown: dict[int, Any] = {}

    def result(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return list(map(result, value))
        if isinstance(value, dict):
            raise ArgumentError(f"`{name}` cannot be exported: it returns a dict; return a tuple")
        array = graph._results.get(value.number) if type(value) is Register else None
        if array is None and value is not None:
            raise ArgumentError(
                f"`{name}` cannot be exported: it returns something that is not an array"
            )
        if array is None:
            return None
        place, form = placement.places[allocation_of(array)], _form(graph, array, types)
        is_input = "parameter" in described[place] and value.number >= len(inputs)
        if shown.setdefault(place, form) != form or is_input or is_view(array):
            raise ArgumentError(f"`{name}` cannot be exported: it returns a view; return its copy")
        described[place] |= form
        return place

    signature = f"{name}({', '.join(p['text'] for p in parameters)})"
    call: Json = {"kind": "graph", "name": name, "signature": signature}
    call |= {"types": {}, "dimensions": []}
    steps = [_step(graph, launch, sources, manifest) for launch in graph._after]
    more = {"parameters": parameters, "results": result(recording.result), "arrays": described}
    return {"doc": graph.__doc__ or "", "variants": [call | more | {"steps": steps}]}


def _for_browsers(graph: Graph) -> Graph:
    """Builds the graph again, with its kernels chosen and merged for WebGPU's default limits."""
    recording, device = graph._recording, graph._device
    stage = Stage(device)
    # The module asks for as large a binding as the browser's adapter has.
    stage.target = replace(WEBGPU, max_binding_bytes=device.target.max_binding_bytes)
    registers = recording.stage(stage, graph._registers[: len(recording.names)], True)
    if registers is None:
        raise ArgumentError(f"`{graph.__name__}` cannot be exported: it needs more than WebGPU has")
    stage.real = stage  # so that the graph is planned for the stage's target
    return Graph(graph, _with_distinct_names(recording), stage, registers)


def _with_distinct_names(recording: Recording) -> Recording:
    """Renames inputs that share a name, as those under the keys `1` and `"1"` of a dict do."""
    names: list[str] = []
    for name in recording.names:
        stem, suffix = name or "arg", 1
        while not name or name in names or (suffix > 1 and name in recording.names):
            suffix += 1
            name = f"{stem}_{suffix}"
        names.append(name)
    return replace(recording, names=names)


def _scalar_sources(graph: Graph) -> tuple[dict[int, str], set[int]]:
    """Maps registers to the inputs or fields that they copy or convert, and lists fixed inputs.

    An input is fixed if Python did anything more with it, which the export cannot repeat.
    """
    recording = graph._recording
    keys = dict(enumerate(recording.names))
    fixed = set(recording.pinned)
    for step in graph._scalar_steps:
        first = next(trees.leaves(step.args))
        converts = step.function is as_operand.__wrapped__  # type: ignore[attr-defined]
        if converts and first.number in keys:
            keys[step.first] = keys[first.number]
        elif step.function is field_of and first.number in keys:
            keys[step.first] = f"{keys[first.number]}.{step.args[1]}"
        elif step.function is numbers_of and first.number in keys:
            paths = enumerate(step.run(graph._registers), step.first)
            keys |= {register: keys[first.number] + path for register, path in paths}
        else:
            fixed |= step.sources
    return {k: key for k, key in keys.items() if fixed.isdisjoint(recording.sources[k])}, fixed


def _element(graph: Graph, dtype: np.dtype[Any]) -> Scalar | Struct:
    """A struct gets its name and defaults from a kernel that takes or gives it."""
    element = records.element_argument(dtype)
    steps = (step.function for step in graph._recording.steps)
    called = [each._interface.declaration for each in steps if isinstance(each, Compiled)]
    declared = (t for each in called for t in (*(p.type for p in each.parameters), each.result))
    cores = (axes_of(leaf)[0] for type_ in declared for _, leaf, _ in leaves("", type_))
    return next((x for x in cores if isinstance(x, Struct) and x.dtype == element.dtype), element)


def _form(graph: Graph, array: Array, types: TypeNames) -> Json:
    element = _element(graph, array.dtype)
    return {"type": types.element(element), "shape": [*array.shape, *added_axes(element)]}


def _parameter(graph: Graph, register: int, value: Any, is_fixed: bool, types: TypeNames) -> Json:
    name = graph._recording.names[register]
    if isinstance(value, Array):
        kind = "InOut" if allocation_of(value) in graph._written else "array"
        form = _form(graph, value, types)
        text = f"{name}: {form['type'].removeprefix(STRUCT_PREFIX)}{form['shape']}"
        return {"name": name, "text": text, "kind": kind, **form}
    if is_struct(value):
        return _struct_parameter(graph, register, is_fixed, types)
    type_ = from_dtype(value.dtype) if isinstance(value, np.generic) else None
    if isinstance(value, complex | np.complexfloating):
        fix = "pass its parts, or make it a constant"
        raise ArgumentError(f"`{graph.__name__}` cannot be exported: `{name}` is complex; {fix}")
    if type_ is None:
        # A Python int has no width, so it takes the type of the parameter that it reaches.
        type_ = F64 if isinstance(value, float) else _integer_type(graph, register)
    found = {"name": name, "text": f"{name}: {type_}", "kind": "scalar", "type": types.of(type_)}
    return found | ({"only": number(value), "default": number(value)} if is_fixed else {})


def _struct_parameter(graph: Graph, register: int, is_fixed: bool, types: TypeNames) -> Json:
    name, value = graph._recording.names[register], graph._registers[register]
    opened = (step.args for step in graph._scalar_steps if step.function is numbers_of)
    passed_as = next((args[1] for args in opened if args[0] == Register(register)), None)
    struct: Any = passed_as or _element(graph, value.dtype)
    found = {"name": name, "text": f"{name}: {struct}", "kind": "scalar", "type": types.of(struct)}
    parts = rebuilt(struct, iter(numbers_of(value, struct, f"`{name}`").values()))
    return found | dict.fromkeys(("only", "default") * is_fixed, number(in_parts(struct, parts)))


def _integer_type(graph: Graph, register: int) -> Scalar:
    reached = {
        argument.type
        for each in graph._after
        for argument in each.program.kernel.arguments
        if argument.key in each.varying
        and register in graph._recording.sources[each.varying[argument.key]]
    }
    for type_, lesser in ((U256, U128), (U128, U64), (U64, I64)):
        if type_ in reached or graph._registers[register] > lesser.max:
            return type_
    return I64


def _given(graph: Graph, block: Allocation, types: TypeNames) -> Json:
    recording = graph._recording
    if block.register is not None and block.register < len(recording.names):
        return {
            "parameter": recording.names[block.register],
            **_form(graph, graph._registers[block.register], types),
        }
    data = (
        block.data if block.register is None else recording.captured[block.register]._base().numpy()
    )
    assert data is not None
    return {"type": "u8", "shape": [block.size], "base64": b64encode(data.tobytes()).decode()}


def _step(graph: Graph, launch: StagedLaunch, sources: dict[int, str], manifest: Manifest) -> Json:
    file = manifest.file_of(launch.program, launch.program.name)
    program, values = manifest.programs[file], list[Json]()
    wanted = {param.get("reciprocalOf", param)["key"] for param in program["params"]}
    wanted.update(size for entry in program["entries"] for size in entry["extents"])
    wanted.update(size for site in program["sites"] for size in site.get("shape", ()))
    more = {}
    if launch.program.is_scheduled:
        # Its host code works out the rest.
        more["schedule"] = manifest.schedule_of(launch.program, launch.program.name)
        wanted = {a.key for a in launch.program.kernel.arguments if a.formula is None}
        wanted -= {bind["key"] for bind in more["schedule"]["binds"]}
    for argument in launch.program.kernel.arguments:
        keys = keys_of(argument)
        if argument.type.kind == "c" and wanted.intersection([argument.key, *keys]):
            parts = argument.type.split(launch.values[argument.key])
            own = [{"key": key, "type": str(argument.type.plain)} for key in keys]
            values += (each | {"value": number(x)} for each, x in zip(own, parts, strict=True))
            source = sources.get(launch.varying.get(argument.key, -1))
            as_given = (graph._registers[k] for k, name in sources.items() if name == source)
            if source and np.iscomplexobj(next(as_given)):
                values[-2:] = (each | {"parameter": f"{source}.{k}"} for k, each in enumerate(own))
            elif source:
                # A real parameter, which the kernel takes as a complex number.
                values[-len(keys)] = own[0] | {"parameter": source}
        elif wanted.intersection([argument.key, *keys]):
            value = {"key": argument.key, "type": str(argument.type)}
            if (source := sources.get(launch.varying.get(argument.key, -1))) is not None:
                values.append(value | {"parameter": source})
            else:
                values.append(value | {"value": number(launch.values[argument.key])})
    places = {slot: graph._placement.places[block] for slot, block in launch.blocks.items()}
    step = {"program": file, "values": values, "arrays": places, "cleared": sorted(launch.zeroed)}
    return step | more
