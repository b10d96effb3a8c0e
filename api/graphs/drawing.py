"""Draws a launch graph before and after fusion, as SVG."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from statistics import fmean
from textwrap import wrap

import networkx

from lanewise.base.errors import counted
from lanewise.calls.staging import Allocation, StagedLaunch
from lanewise.explain.page import page_of
from lanewise.explain.views import view_of

_CHARACTER, _LINE, _PADDING, _GAP = 7, 15, 5, 18
_LINE_CHARACTERS = 44
_ARROW = (
    '<marker id="arrow-{}" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6" '
    'orient="auto"><path d="M0 0L6 3L0 6z"/></marker>'
)


@dataclass(eq=False, slots=True)
class _Node:
    """A box in the drawing: an array or a launch."""

    lines: list[str]
    kind: str
    view: int | None = None
    x: float = 0
    y: float = 0

    @property
    def width(self) -> int:
        return max(map(len, self.lines)) * _CHARACTER + 4 * _PADDING

    @property
    def height(self) -> int:
        return len(self.lines) * _LINE + 2 * _PADDING


def page_of_graph(
    name: str,
    before: Sequence[StagedLaunch],
    live: Sequence[StagedLaunch],
    after: Sequence[StagedLaunch],
    outputs: Mapping[Allocation, str],
    peak_bytes: int,
) -> str:
    """Builds the HTML page that shows a graph before and after fusion.

    `live` holds the launches of `before` that are needed, and `outputs` labels each result.
    """
    programs = {launch.program: launch.label for launch in after}
    views = [view_of(program, label, None) for program, label in programs.items()]
    for view, label in zip(views, programs.values(), strict=True):
        view.data["name"] = label if len(label) < 40 else f"{label[:37]}..."
    numbers = {program: number for number, program in enumerate(programs)}
    shown = {launch: numbers[launch.program] for launch in after}
    dead = set(before) - set(live)
    sections = [
        ("Before", before, "", _svg("before", before, outputs, dead, {})),
        (
            "After",
            after,
            f", {counted(peak_bytes, 'byte')} beyond the arguments",
            _svg("after", after, outputs, (), shown),
        ),
    ]
    above = "".join(
        f"<section><h2>{title} <span>{counted(len(launches), 'launch', 'launches')}{more}</span>"
        f'</h2><div tabindex="0">{drawing}</div></section>'
        for title, launches, more, drawing in sections
    )
    return page_of(views, name, f'<div class="graphs">{above}</div>')


def _flow(
    launches: Sequence[StagedLaunch],
    outputs: Mapping[Allocation, str],
    dead: Collection[StagedLaunch],
    views: Mapping[StagedLaunch, int],
) -> "networkx.DiGraph[_Node]":
    """Builds a graph with an edge from the last writer of each array to each of its readers."""
    flow: networkx.DiGraph[_Node] = networkx.DiGraph()
    origins: dict[Allocation, _Node] = {}

    def connect(block: Allocation, node: _Node) -> None:
        if block not in origins and block.name:
            origins[block] = _Node([f"{block.name}: {block.count:,} {block.element}"], "array")
        if block in origins:
            flow.add_edge(origins[block], node)

    for launch in launches:
        kind = "dead" if launch in dead else "launch"
        node = _Node(wrap(launch.label, _LINE_CHARACTERS), kind, views.get(launch))
        flow.add_node(node)
        for block in launch.reads:
            connect(block, node)
        origins |= dict.fromkeys(launch.writes, node)
    for block, name in outputs.items():
        flow.add_node(node := _Node([name], "array"))
        connect(block, node)
    return flow


def _arrange(flow: "networkx.DiGraph[_Node]") -> tuple[float, float]:
    """Puts nodes in rows by depth, near their inputs. Gives half the width, and the height."""
    top = reach = 0.0
    for row in networkx.topological_generations(flow):
        row.sort(key=lambda node: fmean([before.x for before in flow.pred[node]] or [0]))
        left = -(sum(node.width + _GAP for node in row) - _GAP) / 2
        reach = max(reach, -left)
        for node in row:
            node.x, node.y = left + node.width / 2, top
            left += node.width + _GAP
        top += max(node.height for node in row) + _GAP
    return reach + 3 * _GAP, top


def _svg(
    name: str,
    launches: Sequence[StagedLaunch],
    outputs: Mapping[Allocation, str],
    dead: Collection[StagedLaunch],
    views: Mapping[StagedLaunch, int],
) -> str:
    flow = _flow(launches, outputs, dead, views)
    reach, height = _arrange(flow)
    parts = [_ARROW.format(name)]
    for start, end in flow.edges:
        y, to_y = start.y + start.height, end.y
        path = f"M{start.x} {y}L{end.x} {to_y}"
        if to_y - y > 2 * _GAP:  # it bends around the rows between
            side = max(start.x + start.width / 2, end.x + end.width / 2) + 3 * _GAP
            path = f"M{start.x + start.width / 2} {y - _LINE}C{side} {y} {side} {to_y} "
            path += f"{end.x + end.width / 2} {to_y + _LINE / 2}"
        parts.append(f'<path d="{path}" marker-end="url(#arrow-{name})"/>')
    for node in flow:
        link = "" if node.view is None else f' data-view="{node.view}" tabindex="0" role="button"'
        box = f'x="{node.x - node.width / 2}" y="{node.y}" width="{node.width}"'
        parts.append(f'<g class="{node.kind}"{link}><rect {box} height="{node.height}" rx="5"/>')
        for k, line in enumerate(node.lines):
            middle = node.y + _PADDING + (k + 0.5) * _LINE
            parts.append(f'<text x="{node.x}" y="{middle}">{escape(line)}</text>')
        parts.append("</g>")
    frame = f'viewBox="{-reach} -2 {2 * reach} {height}" width="{2 * reach}" height="{height}"'
    return f'<svg {frame} aria-label="The launches {name} fusion">{"".join(parts)}</svg>'
