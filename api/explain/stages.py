"""The IR after each pass, marked where it differs from the IR before."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

from lanewise.ir.nodes import Kernel
from lanewise.ir.text.printer import Line, listing
from lanewise.lowering.passes import PASSES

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
            pairs = list(_merged(before or lines, lines))
            marks = "".join(mark for mark, _ in pairs)
            yield Stage(name, _SUMMARIES[name], [line for _, line in pairs], marks)
        before, last = lines, kernel


def _merged(old: list[Line], new: list[Line]) -> Iterator[tuple[str, Line]]:
    texts = [[_NUMBERING.sub("", text) for text, _ in lines] for lines in (old, new)]
    if texts[0] == texts[1]:  # then the operands or the nesting are what changed
        texts = [[text for text, _ in lines] for lines in (old, new)]
    # Many lines are alike. With their source beside them they are not, which makes this quick.
    old_keys, new_keys = [
        [
            (text, span and (span.source, span.line))
            for text, (_, span) in zip(own, lines, strict=True)
        ]
        for own, lines in zip(texts, (old, new), strict=True)
    ]
    edits = SequenceMatcher(None, old_keys, new_keys).get_opcodes()
    for kind, start, stop, new_start, new_stop in edits:
        is_kept = kind == "equal" or texts[0][start:stop] == texts[1][new_start:new_stop]
        yield from ((REMOVED, line) for line in old[start:stop] if not is_kept)
        yield from ((KEPT if is_kept else ADDED, line) for line in new[new_start:new_stop])


def helper_ranges(lines: Sequence[Line]) -> list[tuple[int, int]]:
    """Where each function that the compiler brought in starts and stops, in IR or in WGSL."""
    ranges, start = [], 0
    for is_helper, run in groupby(lines, lambda line: bool(line[1] and line[1].is_compilers)):
        texts = [text for text, _ in run]
        if is_helper and any(text.lstrip().startswith(("fn ", "def ")) for text in texts[:2]):
            ranges.append((start, start + len(texts)))
        start += len(texts)
    return ranges
