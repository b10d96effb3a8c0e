"""Chooses the source lines that the page shows. A *row* is one of them, numbered across files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from lanewise.base.source import Source, Span

NO_ROW = -1
_FUNCTION = re.compile(r"^(?:@|def\b)", re.M)


class Rows:
    """The lines of the definitions that some spans reach, and of the user's constants."""

    def __init__(self, spans: Iterable[Span | None]) -> None:
        reached: dict[Source, set[int]] = defaultdict(set)
        self.prelude: set[Source] = set()
        for span in dict.fromkeys(spans):
            if span and not span.is_nowhere:
                reached[span.source].add(span.line)
                if span.is_compilers:
                    self.prelude.add(span.source)
        self.lines = {
            source: list(_definitions(source, reached[source], source not in self.prelude))
            for source in sorted(reached, key=self.prelude.__contains__)
        }
        places = ((source, line) for source, lines in self.lines.items() for line in lines)
        self.numbers = {place: number for number, place in enumerate(places)}

    def number(self, span: Span | None) -> int:
        return self.numbers.get(span.place, NO_ROW) if span else NO_ROW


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
