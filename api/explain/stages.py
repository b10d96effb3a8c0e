"""The IR after each pass, marked where it differs from the IR before."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain, groupby
from typing import TypeAlias

from lanewise.ir.nodes import Kernel
from lanewise.ir.text.printer import Line, listing
from lanewise.lowering.passes import PASSES

Edit: TypeAlias = tuple[str, int, int, int, int]

KEPT, ADDED, REMOVED = " ", "+", "-"
_SUMMARIES = {
    "frontend": "The source as IR, with its types worked out and nothing optimised.",
    **{step.name: step.summary for step in PASSES},
}
# One new value renumbers all that follow, and one new block indents them. Neither is a change.
_NUMBERING = re.compile(r"(?<=%)\d+|^ +")


@dataclass(frozen=True, slots=True)
class Stage:
    """One pass's result. It has no lines if the pass changed nothing."""

    name: str
    summary: str
    lines: list[Line]
    marks: str
    """One for each line. The lines that the pass removed stand among the others."""


def marked_stages(kernels: Mapping[str, Kernel]) -> Iterator[Stage]:
    before: list[Line] = []
    last = None
    for name, kernel in kernels.items():
        lines = before if kernel is last else listing([kernel])[2:]  # without the version line
        if [text for text, _ in lines] == [text for text, _ in before]:
            yield Stage(name, _SUMMARIES[name], [], "")
        else:
            pairs = _merged(before or lines, lines)
            marks = "".join(mark for mark, _ in pairs)
            yield Stage(name, _SUMMARIES[name], [line for _, line in pairs], marks)
        before, last = lines, kernel


def _merged(old: list[Line], new: list[Line]) -> list[tuple[str, Line]]:
    pieces = list(_paired(old, new))
    merged = [pair for piece in pieces for pair in _difference(*piece, _without_numbering)]
    if all(mark == KEPT for mark, _ in merged):  # then the operands or the nesting changed
        return [pair for piece in pieces for pair in _difference(*piece, str)]
    return merged


def _without_numbering(text: str) -> str:
    return _NUMBERING.sub("", text)


def _paired(old: list[Line], new: list[Line]) -> Iterator[tuple[list[Line], list[Line]]]:
    """Cuts both into pieces that come from the same source lines, and so are quick to compare."""
    (old_places, old_runs), (new_places, new_runs) = _runs(old), _runs(new)
    for kind, start, stop, new_start, new_stop in _edits(old_places, new_places):
        before, after = old_runs[start:stop], new_runs[new_start:new_stop]
        if kind == "equal":
            yield from zip(before, after, strict=True)
        else:
            yield [*chain(*before)], [*chain(*after)]


def _runs(lines: list[Line]) -> tuple[list[Hashable], list[list[Line]]]:
    by_place = groupby(lines, lambda line: line[1] and line[1].place)
    found = [(place, list(run)) for place, run in by_place]
    return [place for place, _ in found], [run for _, run in found]


def _edits(old: Sequence[Hashable], new: Sequence[Hashable]) -> Sequence[Edit]:
    if old == new:
        return [("equal", 0, len(old), 0, len(new))]
    return SequenceMatcher(None, old, new).get_opcodes()


def _difference(
    old: list[Line], new: list[Line], key: Callable[[str], str]
) -> Iterator[tuple[str, Line]]:
    old_keys, new_keys = ([key(text) for text, _ in lines] for lines in (old, new))
    for kind, start, stop, new_start, new_stop in _edits(old_keys, new_keys):
        yield from ((REMOVED, line) for line in old[start:stop] if kind != "equal")
        yield from ((KEPT if kind == "equal" else ADDED, line) for line in new[new_start:new_stop])


def helper_ranges(lines: Sequence[Line]) -> list[tuple[int, int]]:
    """Where each function that the compiler brought in starts and stops, in IR or in WGSL."""
    ranges, start = [], 0
    for is_helper, run in groupby(lines, lambda line: bool(line[1] and line[1].is_compilers)):
        texts = [text for text, _ in run]
        if is_helper and any(text.lstrip().startswith(("fn ", "def ")) for text in texts[:2]):
            ranges.append((start, start + len(texts)))
        start += len(texts)
    return ranges
