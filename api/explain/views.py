"""Gathers all that the page shows of one kernel."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import prod
from pathlib import PurePath
from typing import Any, TypeAlias

from lanewise.base.source import Source, Span
from lanewise.emit import portable
from lanewise.emit.wgsl.writer import emit
from lanewise.explain import checks, listings
from lanewise.explain.costs import line_costs
from lanewise.ir.callgraph import accesses, callees_first
from lanewise.ir.nodes import Kernel, Space, walk
from lanewise.ir.target import Target
from lanewise.ir.text.printer import listing
from lanewise.ir.validate import shared_bytes
from lanewise.lowering import passes
from lanewise.programs.driver import Program

Place: TypeAlias = tuple[Source, int]
Lines: TypeAlias = list[tuple[str, Span | None]]

_ANY_DEVICE = replace(portable.BROWSER, int64=True, int64_atomics=True, f64=True)
_FUNCTION = re.compile(r"^(?:@|def\b)", re.M)


@dataclass(frozen=True, slots=True)
class Exhibit:
    """One kernel's data for page.js. Only its `source`, `pool` and `wgsl` entries hold HTML."""

    name: str
    data: dict[str, Any]


def view_of(program: Program, signature: str, target: Target | None) -> Exhibit:
    """Gathers the exhibit for `program`. With no `target`, every feature is assumed to exist."""
    where = target or _ANY_DEVICE
    stages = dict(passes.stages(program.kernel, where, program.options))
    lowered = stages[passes.STAGES[-1]]
    shader = emit(lowered, where)
    wgsl: Lines = list(zip(shader.text.splitlines(), shader.source_map, strict=True))
    changed: dict[str, Lines] = {}
    last: Lines = []
    for name, kernel in stages.items():
        lines = listing([kernel])[2:]  # without the version line
        if [text for text, _ in lines] != [text for text, _ in last]:
            changed[name] = last = lines

    spans = (span for lines in (*changed.values(), wgsl) for _, span in lines)
    rows = _Rows(span for span in spans if span and not span.is_nowhere)
    pool = {text: k for k, text in enumerate({t: 0 for ir in changed.values() for t, _ in ir})}
    left = checks.remaining(stages, program.options)
    costs, helpers = line_costs(program, where), _helpers(lowered, rows)
    data = {
        "name": program.name,
        "signature": signature,
        "target": target.name if target else "webgpu",
        "start": rows.number(program.kernel.span),
        "source": [
            {"file": PurePath(source.name).name, "isHelper": is_helper, "lines": lines}
            for source, is_helper, lines in rows.shown(costs)
        ],
        "helpers": helpers,
        "pool": listings.for_page(list(pool), "ir"),
        "stages": {
            name: [[pool[text], rows.number(span)] for text, span in lines]
            for name, lines in changed.items()
        },
        "wgsl": list(
            zip(
                listings.for_page([text for text, _ in wgsl], "wgsl"),
                [rows.number(span) for _, span in wgsl],
                strict=True,
            )
        ),
        "checks": [
            {
                "row": rows.number(check.span),
                "line": check.span.line,
                "text": check.span.text,
                "axis": check.axis,
                "reason": check.reason,
            }
            for check in left
        ],
        "proved": len(checks.checked_axes(program.kernel) - checks.checked_axes(stages["loops"])),
        "isChecked": program.options.checks_bounds,
        "needs": [
            *portable.features(lowered),
            *(f"{name} ≥ {value:,}" for name, value in portable.limits(lowered).items()),
        ],
        "loops": [
            {
                "name": entry.name,
                "lanes": prod(loop.workgroup),
                "width": loop.width,
                "label": entry.label,
                "shared": {b.name: shared_bytes(b) for b in arrays if b.space is Space.SHARED},
                "bindings": [
                    [binding.number, buffer.name, binding.writable]
                    for binding, buffer in sorted(
                        zip(entry.bindings, stored, strict=True), key=lambda pair: pair[0].number
                    )
                ],
            }
            for entry, loop in zip(shader.entries, lowered.loops, strict=True)
            for arrays in [list(accesses(loop.body))]
            for stored in [[b for b in arrays if b.space is Space.STORAGE]]
        ],
        "params": [param.name for param in shader.params],
        "isImmediate": shader.immediate,
    }
    return Exhibit(program.name, data)


class _Rows:
    """Numbers the source lines shown: the definitions reached, and the user's constants."""

    def __init__(self, spans: Iterable[Span]) -> None:
        reached: dict[Source, set[int]] = defaultdict(set)
        self._helpers: set[Source] = set()
        for span in dict.fromkeys(spans):
            reached[span.source].add(span.line)
            if listings.is_prelude(span):
                self._helpers.add(span.source)
        self._lines = {
            source: list(_definitions(source, reached[source], source not in self._helpers))
            for source in sorted(reached, key=self._helpers.__contains__)
        }
        places = ((source, line) for source, lines in self._lines.items() for line in lines)
        self._numbers = {place: number for number, place in enumerate(places)}

    def number(self, span: Span | None) -> int:
        return self._numbers.get((span.source, span.line), -1) if span else -1

    def shown(self, costs: dict[Place, int]) -> Iterator[tuple[Source, bool, list[Any]]]:
        for source, lines in self._lines.items():
            marked = listings.for_page([source.lines[line - 1] for line in lines], "python")
            rows = [
                [k, text, costs.get((source, k), 0)] for k, text in zip(lines, marked, strict=True)
            ]
            yield source, source in self._helpers, rows


def _definitions(source: Source, reached: set[int], with_constants: bool) -> Iterator[int]:
    """The numbers of the lines of the top-level statements that are worth showing."""
    blocks: list[list[int]] = []
    in_decorators = in_string = False
    for number, line in enumerate(source.lines, 1):
        starts = re.match(r"[^\s)\]]", line) and not in_decorators and not in_string
        if starts or (not blocks and line.strip()):
            blocks.append([])
        if blocks and (line.strip() or source.lines[number - 2].strip()):
            blocks[-1].append(number)
        in_decorators = line.startswith("@") or (in_decorators and not line.startswith("def"))
        in_string ^= line.count('"""') % 2 == 1
    for block in blocks:
        is_constant = not _FUNCTION.match(source.lines[block[0] - 1])
        if not reached.isdisjoint(block) or (with_constants and is_constant):
            yield from block


def _helpers(lowered: Kernel, rows: _Rows) -> dict[int, list[int]]:
    """For each source row, the rows of the functions that it calls directly."""
    found: dict[int, set[int]] = defaultdict(set)
    for function in callees_first(*(loop.body for loop in lowered.loops)):
        for call in (inst for inst in walk(function.body) if inst.op == "call"):
            spans = [call.attr.span, *(inst.span for inst in walk(call.attr.body))]
            # A function that the compiler split out of a loop has the loop's own lines, so it is no
            # helper.
            if call.attr.span != function.span:
                found[rows.number(call.span)].update(map(rows.number, spans))
    return {row: sorted(others - {row, -1}) for row, others in found.items() if row >= 0}
