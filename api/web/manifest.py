"""Describes programs and calls as JSON, which the module's JavaScript interprets."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import PurePath
from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.calls.callables import Compiled
from lanewise.emit import portable
from lanewise.emit.shader import Entry
from lanewise.emit.wgsl.names import identifier
from lanewise.emit.wgsl.writer import emit
from lanewise.frontend.values.kinds import TypeVariable, python_value
from lanewise.ir import dims, schedule
from lanewise.ir.analysis import work
from lanewise.ir.headings import Kind, Parameter
from lanewise.ir.nodes import Argument, Inst, Site
from lanewise.ir.parts import in_parts
from lanewise.ir.types import F32, VOID, Scalar, axes_of, element_of, is_tuple, map_scalars
from lanewise.lowering import passes
from lanewise.programs.driver import Program
from lanewise.programs.setups import MOST_LISTED_WORDS, Event, listing_program, setup_program
from lanewise.web.type_names import Json, TypeNames, added_axes, number

VERSION = 1
# A reader of version 1 would run each entry of a scheduled kernel once, in order. Nor does it
# know structs, or matrices and fixed arrays as values.
LATER_VERSION = 2
_MOST_VARIANTS = 32
_LONGEST_STEM = 200
# Windows keeps these for devices, whatever the extension.
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


class Manifest:
    """The exports and shaders that have been added to a module so far."""

    def __init__(self) -> None:
        self.exports: dict[str, Json] = {}
        self.programs: dict[str, Json] = {}
        self.wgsl: dict[str, str] = {}
        self.types = TypeNames()
        self._files: dict[Program, str] = {}
        self._schedules: dict[Program, Json] = {}

    def text(self) -> str:
        version = LATER_VERSION if self._schedules or self.types.has_aggregates else VERSION
        whole = {"format": "lanewise", "version": version, "exports": self.exports}
        whole |= {"structs": self.types.structs} if self.types.structs else {}
        return json.dumps(whole | {"programs": self.programs}, indent=1) + "\n"

    def add(self, name: str, compiled: Compiled, consts: Mapping[str, Any]) -> None:
        variants = [self._call(compiled, chosen) for chosen in _variants(compiled, consts)]
        self.exports[name] = {"doc": compiled.__doc__ or "", "variants": variants}

    def _call(self, compiled: Compiled, consts: dict[str, Any]) -> Json:
        declaration, choice = (
            compiled._interface.declaration,
            compiled._interface.choice_to_show(consts),
        )
        program = compiled._general_program(choice)
        known = {name: python_value(value) for name, value in choice.constants.items()}
        parameters = [p for p in declaration.parameters if p.kind is not Kind.CONST]
        stem = "_".join([declaration.name, *map(str, choice.types.values())])
        call: Json = {
            "kind": "kernel" if declaration.is_kernel else "function",
            "name": declaration.name,
            "signature": str(declaration),
            "types": {str(variable): str(type_) for variable, type_ in choice.types.items()},
            "parameters": [_parameter(p, choice.types, known, self.types) for p in parameters],
            "dimensions": declaration.dimensions,
            "program": self.file_of(program, stem),
        }
        if not declaration.is_kernel:
            call["result"] = self.types.of(
                map_scalars(declaration.result, lambda t: choice.types.get(t, t))
            )
            if "out" not in compiled._interface.parameters and declaration.result != VOID:
                call["parameters"].append({"name": "out", "kind": "Out", "type": call["result"]})
        if program.is_scheduled:
            call["schedule"] = self.schedule_of(program, stem)
        elif program.has_setup:
            setup, bound = setup_program(program)
            call["setup"] = self._setup(setup, bound, stem)
        return call

    def _setup(self, setup: Program, bound: list[Argument], stem: str) -> Json:
        binds = [each for argument in bound for each in _binds(argument)]
        return {"program": self.file_of(setup, f"{stem}_setup"), "binds": binds}

    def schedule_of(self, program: Program, stem: str) -> Json:
        """The program that lists a scheduled kernel's launches, and how to read its list."""
        if program not in self._schedules:
            setup, bound, events = listing_program(program)
            more = {"events": list(map(_event, events)), "mostWords": MOST_LISTED_WORDS}
            self._schedules[program] = self._setup(setup, bound, stem) | more
        return self._schedules[program]

    def file_of(self, program: Program, stem: str) -> str:
        if program not in self._files:
            # Some file systems take names that differ only in case as one.
            taken, stem = set(map(str.lower, self.programs)), _file_stem(stem)
            names = (f"{stem}{f'_{k}' if k > 1 else ''}.wgsl" for k in range(1, len(taken) + 2))
            file = self._files[program] = next(n for n in names if n.lower() not in taken)
            self.wgsl[file], self.programs[file] = _program(program)
        return self._files[program]


def _file_stem(name: str) -> str:
    stem = identifier(name).strip("_")[:_LONGEST_STEM]
    return f"{stem}_" if _WINDOWS_DEVICE.fullmatch(stem) else stem


def _variants(compiled: Compiled, consts: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives `consts` with each combination of types for the type variables that it leaves open."""
    open_ = [t for t in compiled._interface.declaration.type_variables if t.name not in consts]
    combinations = list(product(*(t.choices or (F32,) for t in open_)))
    if len(combinations) > _MOST_VARIANTS:
        raise ArgumentError(
            f"`{compiled.__name__}` has {len(combinations):,} combinations of types, and at most "
            f"{_MOST_VARIANTS} are exported; choose some, as in {open_[0]}={combinations[0][0]}"
        )
    for types in combinations:
        yield {**consts, **{t.name: type_.name for t, type_ in zip(open_, types, strict=True)}}


def keys_of(argument: Argument) -> list[str]:
    """The module takes a compound scalar as it does a vector, with a value for each part."""
    return [f"{argument.key}.{k}" for k in range(len(argument.type.items))] or [argument.key]


def _binds(argument: Argument) -> list[Json]:
    if argument.type.is_wide:
        return [{"key": argument.key, "type": str(argument.type.unsigned)}]
    return [{"key": key, "type": str(argument.type.plain)} for key in keys_of(argument)]


def _parameter(
    p: Parameter, types: dict[Scalar, Scalar], constants: Mapping[str, Any], names: TypeNames
) -> Json:
    type_ = p.concrete(types)
    found: Json = {"name": p.name, "text": str(p), "kind": p.kind.value}
    found["type"] = names.element(type_) if p.is_array else names.of(type_)
    if not is_tuple(p.type) and isinstance(variable := axes_of(p.type)[0], TypeVariable):
        found["variable"] = str(variable)
    if p.is_array:
        sizes = {name: int(v) for name, v in constants.items() if isinstance(v, int)}
        found["shape"] = [dims.substitute(axis, sizes) for axis in p.shape] + added_axes(type_)
        if isinstance(core := axes_of(type_)[0], Scalar) and core.is_wide:
            found["wide"] = str(core)
    if p.default is not None:
        found["default"] = number(in_parts(type_, python_value(p.default)))
    return found


def _event(event: Event) -> Json:
    if isinstance(event, Argument):
        return {"bind": event.key, "type": str(event.type)}
    return {"print": True} if event is None else {"launch": event}


def _step(entry: Entry, program: Program) -> Json:
    """What launching an entry of a scheduled kernel needs besides."""
    if not entry.label:
        return {}
    loops = schedule.loops_by_label(program.kernel)[entry.label]
    each = sum(work.of_block(loop.body.body, {}) for loop in loops) * entry.lanes_an_index
    return {"label": entry.label, "keys": sorted(entry.keys), "workAnIndex": each}


def _size(leaf: Inst) -> int | str:
    return int(leaf.attr) if leaf.is_constant else str(leaf.attr.key)


def _program(program: Program) -> tuple[str, Json]:
    lowered = passes.lower(program.kernel, portable.BROWSER, program.options)
    shader = emit(lowered, portable.BROWSER)
    return shader.text, {
        "features": portable.features(lowered),
        "limits": portable.limits(lowered),
        "entries": [
            {
                "name": entry.name,
                "extents": list(map(_size, entry.extents)),
                "indicesAGroup": entry.indices_a_group,
                **({"mostGroups": entry.most_groups} if entry.most_groups else {}),
                **_step(entry, program),
                "bindings": [
                    {"number": b.number, "slot": b.slot, "writable": b.writable}
                    for b in entry.bindings
                ],
            }
            for entry in shader.entries
        ],
        "arrays": [
            {
                "slot": b.slot,
                "name": b.name,
                "type": str(element_of(b.element).plain),
                "shape": [*map(_size, b.shape), *added_axes(b.element)],
            }
            for b in program.kernel.buffers
        ],
        "formulas": list(map(_formula, program.formulas.values())),
        "params": [
            _param(param, offset)
            for param, (_, offset, _) in zip(shader.params, shader.param_places(), strict=True)
        ],
        "paramBytes": shader.param_layout.size,
        "tables": {k: np.frombuffer(data, "u4").tolist() for k, data in shader.tables.items()},
        "sites": list(map(_site, shader.sites)),
    }


def _formula(argument: Argument) -> Json:
    return {
        "key": argument.key,
        "formula": argument.formula,
        "text": argument.shown,
        "isSize": argument.is_size,
    }


def _param(param: Argument, offset: int) -> Json:
    found: Json = {"key": param.key, "type": str(param.type.widened), "offset": offset}
    if part := param.part:
        found["key"] = f"{part.key}.{part.position}"
    if of := param.reciprocal:
        found["reciprocalOf"] = {"key": of.key, "bits": of.bits, "isShift": of.is_shift}
    return found


def _site(site: Site) -> Json:
    found: Json = {"types": list(map(str, site.types))}
    if site.pieces:
        wholes = {"wholes": list(map(str, site.wholes))} if site.wholes else {}
        return found | {"pieces": site.pieces} | wholes
    # A shipped file should not tell where its author keeps the source.
    source = replace(site.span.source, name=PurePath(site.span.source.name).name)
    span = replace(site.span, source=source)
    if site.span.is_nowhere:
        found |= {"before": "", "after": ""}
    else:
        found |= {"before": f"{span}: ", "after": f"\n{span.excerpt()}"}
    if site.access is None:
        return found | {"message": site.message}
    array = site.access.buffer
    shape = list(map(_size, array.declared_shape))
    if array.field:
        found["whole"] = {"array": array.field.whole.name, "rank": array.field.rank}
    return found | {"array": array.name, "shape": shape, "fromEnd": site.access.from_end}
