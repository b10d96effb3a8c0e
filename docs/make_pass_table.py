"""Rewrites the table of passes in architecture.md."""

import re
from pathlib import Path

from lanewise.lowering.passes import PASSES

PAGE = Path(__file__).with_name("architecture.md")
TABLE = re.compile(r"(?<=\| Pass \| Does \|\n\|---\|---\|\n)(?:\|.*\n)+")


def page():
    rows = (f"| `{step.name}`{' *' * step.optional} | {step.summary} |\n" for step in PASSES)
    return TABLE.sub(lambda _: "".join(rows), PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
