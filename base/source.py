"""Source text and positions in it."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias
from unicodedata import combining, east_asian_width

_EXCERPT_WIDTH = 120
_IR_HEADER = re.compile(r"\s*lanewise-ir\b")


@dataclass(eq=False)
class Source:
    """The text of a file, and the name that messages give it."""

    name: str
    text: str

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Source, (self.name, self.text)  # leaves out the cached properties

    @cached_property
    def is_ir(self) -> bool:
        return self.name.lower().endswith(".lwir") or bool(_IR_HEADER.match(self.text))

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines)]


Place: TypeAlias = tuple[Source, int]
"""One line of one source."""


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `start:end` of a source. Lines and columns count from 1."""

    source: Source
    start: int
    end: int

    def __deepcopy__(self, _: object) -> "Span":
        return self

    @property
    def is_nowhere(self) -> bool:
        return self.source.name == NOWHERE.source.name

    @property
    def is_compilers(self) -> bool:
        """Whether it is of code that the compiler made, or took from its prelude."""
        return self.is_nowhere or self.source.name.startswith("prelude/")

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start)

    @property
    def place(self) -> Place:
        return self.source, self.line

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self.line - 1] + 1

    @property
    def text(self) -> str:
        """The spanned text on one line, shortened to fit inside a message."""
        text = printable(" ".join(self.source.text[self.start : self.end].split()))
        return text if len(text) <= 60 else text[:57] + "..."

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def is_part_of(self, other: "Span") -> bool:
        """Whether it starts inside `other`, or on the same line."""
        is_inside = other.start <= self.start < other.end
        return self.source is other.source and (is_inside or self.line == other.line)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The first line of the span, with carets under it."""
        line = self.source.lines[self.line - 1]
        first = self.column - 1
        last = first + self.end - self.start
        before, marked, after = line[:first], line[first:last], line[last:]
        if len(line) > _EXCERPT_WIDTH:
            third = _EXCERPT_WIDTH // 3
            before = before if len(before) <= third else "..." + before[-third:]
            if len(marked) + len(after) > 2 * third:
                marked = marked[:third]
                after = line[first + len(marked) :][:third] + "..."
        before, marked, after = map(printable, (before, marked, after))
        gutter = " " * len(str(self.line))
        carets = " " * _columns(before) + "^" * max(1, _columns(marked))
        return f"  {self.line} | {before}{marked}{after}".rstrip() + f"\n  {gutter} | {carets}"


def printable(text: str) -> str:
    # Control characters in a user's file must not reach their terminal.
    return "".join(c if c.isprintable() else "?" for c in text.replace("\t", "    "))


def _columns(text: str) -> int:
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


NOWHERE = Span(Source("<generated>", ""), 0, 0)
