"""Breaks long lines at the commas of their longest argument list."""

import re
from itertools import pairwise

_WIDTH = 100
# The comma in `array<f32, 4>` belongs to no list.
_ARRAY_SIZE = re.compile(r",( \d+>)")


def wrapped(line: str) -> list[str]:
    cuts = _longest_list(line) if len(line) > _WIDTH else []
    if not cuts or cuts[-1] - cuts[0] < len(line.strip()) // 2:
        return [line]
    indent = " " * (len(line) - len(line.lstrip()))
    items = [line[start + 1 : end].strip() for start, end in pairwise(cuts)]
    rows = [f"{indent}    {item}," for item in items]
    if max(map(len, items)) < 16:
        rows = [f"{indent}    {', '.join(items[k : k + 6])}," for k in range(0, len(items), 6)]
    inner = [part for row in rows for part in wrapped(row)]
    return [line[: cuts[0] + 1], *inner, indent + line[cuts[-1] :]]


def _longest_list(line: str) -> list[int]:
    """The positions of a list's opening bracket, its commas and its closing bracket."""
    best: list[int] = []
    open_lists: list[list[int]] = []
    for position, character in enumerate(_ARRAY_SIZE.sub(r" \1", line)):
        if character == "(":
            open_lists.append([position])
        elif character == "," and open_lists:
            open_lists[-1].append(position)
        elif character == ")" and open_lists:
            found = [*open_lists.pop(), position]
            if len(found) > 2 and (not best or found[-1] - found[0] > best[-1] - best[0]):
                best = found
    return best
