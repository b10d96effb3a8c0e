"""Gathers all that the page shows of one kernel, as plain data for its scripts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import PurePath
from typing import Any, TypeAlias

from lanewise.base.collector import collector_paused
from lanewise.base.errors import CapabilityError
from lanewise.base.source import Place, printable
from lanewise.emit import portable
from lanewise.emit.shader import Shader
from lanewise.emit.wgsl.writer import emit
from lanewise.explain import checks
from lanewise.explain.costs import Cost, line_costs
from lanewise.explain.notes import line_notes
from lanewise.explain.rows import Rows
from lanewise.explain.stages import helper_ranges, marked_stages
from lanewise.ir.callgraph import accesses
from lanewise.ir.nodes import Kernel, Space
from lanewise.ir.target import WEBGPU, Target
from lanewise.ir.text.printer import Line
from lanewise.ir.validate import shared_bytes
from lanewise.lowering import passes
from lanewise.lowering.settings import Settings
from lanewise.programs.driver import Program

Json: TypeAlias = dict[str, Any]

_ANY_DEVICE = replace(portable.BROWSER, int64=True, int64_atomics=True, f64=True)


@dataclass(frozen=True, slots=True)
class Exhibit:
    """One kernel's data for the page. It holds text, and never HTML."""

    name: str
    data: Json


class Analysis:
    """A kernel at every stage, and what each of its lines costs."""

    def __init__(self, program: Program, target: Target | None) -> None:
        """With no `target`, it takes WebGPU's least if that will do, or else every feature."""
        self.target, options = target or WEBGPU, program.options
        try:
            self.stages = dict(passes.stages(program.kernel, self.target, options))
        except CapabilityError:
            if target:
                raise
            self.target = _ANY_DEVICE
            self.stages = dict(passes.stages(program.kernel, self.target, options))
        settings = Settings(self.target, options)
        self.checks = checks.remaining(self.stages, options)
        self.costs = line_costs(self.stages, settings)
        self.notes = line_notes(self.stages, self.costs, self.checks, settings)


@collector_paused()
def view_of(program: Program, signature: str, target: Target | None) -> Exhibit:
    found = Analysis(program, target)
    lowered = found.stages[passes.STAGES[-1]]
    shader = emit(lowered, found.target)
    wgsl: list[Line] = list(zip(shader.text.splitlines(), shader.source_map, strict=True))
    stages = list(marked_stages(found.stages))
    rows = Rows(span for lines in (*(s.lines for s in stages), wgsl) for _, span in lines)
    pool: dict[str, int] = {}  # most lines are the same in many stages

    def code(lines: Sequence[Line]) -> Json:
        return {
            "texts": [pool.setdefault(text, len(pool)) for text, _ in lines],
            "rows": [rows.number(span) for _, span in lines],
            "helpers": helper_ranges(lines),
        }

    proved = checks.checked_axes(program.kernel) - checks.checked_axes(found.stages["loops"])
    data = {
        "name": program.name,
        "signature": signature,
        "target": "webgpu, with the features below"
        if found.target is _ANY_DEVICE
        else found.target.name,
        "start": rows.number(program.kernel.span),
        "files": list(_files(rows, found.costs)),
        "notes": {rows.numbers[at]: text for at, text in found.notes.items() if at in rows.numbers},
        "stages": [
            {"name": s.name, "summary": s.summary, "marks": s.marks, **code(s.lines)}
            for s in stages
        ],
        "wgsl": code(wgsl),
        "pool": list(pool),
        "checks": [
            {"row": rows.number(c.span), "text": c.span.text, "axis": c.axis, "reason": c.reason}
            for c in found.checks
        ],
        "proved": len(proved),
        "isChecked": program.options.checks_bounds,
        "needs": [
            *portable.features(lowered),
            *(f"{name} ≥ {value:,}" for name, value in portable.limits(lowered).items()),
        ],
        "loops": list(_loops(lowered, shader)),
        "params": [param.name for param in shader.params],
        "isImmediate": shader.immediate,
    }
    return Exhibit(program.name, data)


def _files(rows: Rows, costs: dict[Place, Cost]) -> Iterator[Json]:
    for source, numbers in rows.lines.items():
        lines = [
            [k, printable(source.lines[k - 1]), costs.get((source, k), Cost()).operations]
            for k in numbers
        ]
        name = PurePath(source.name).name
        yield {"name": name, "isPrelude": source in rows.prelude, "lines": lines}


def _loops(lowered: Kernel, shader: Shader) -> Iterator[Json]:
    for entry, loop in zip(shader.entries, lowered.loops, strict=True):
        arrays = list(accesses(loop.body))
        stored = zip(entry.bindings, (b for b in arrays if b.space is Space.STORAGE), strict=True)
        yield {
            "name": entry.name,
            "lanes": prod(loop.workgroup),
            "width": loop.width,
            "label": entry.label,
            "shared": {b.name: shared_bytes(b) for b in arrays if b.space is Space.SHARED},
            "bindings": sorted((own.number, buffer.name, own.writable) for own, buffer in stored),
        }
