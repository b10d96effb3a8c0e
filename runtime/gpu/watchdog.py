"""Keeps each submission short, since a desktop resets a GPU whose work does not yield.

Windows allows about two seconds. Where there is such a watchdog, a long dispatch is made in pieces.
Each is told the number of its first group, and is followed by a `CUT`, which ends the submission.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from lanewise.emit.shader import Shader
from lanewise.ir.nodes import FIRST_GROUP, MAX_GROUPS_AN_AXIS
from lanewise.runtime.bindings.webgpu import CUT, DISPATCH, DISPATCH_INDIRECT, Command

# This many instructions, over all lanes, take well under a second.
_MOST_WORK = {"discrete": 1 << 35, "software": 1 << 29}
_MOST_WORK_ELSEWHERE = 1 << 33
_MOST_DISPATCHES = 64
# The estimate of work is rough, so these keep a wrong one from starving the GPU or the host.
_FEWEST_GROUPS = {"discrete": 512}
_FEWEST_GROUPS_ELSEWHERE, _MOST_PIECES = 64, 128


def is_present(kind: str) -> bool:
    return sys.platform in ("win32", "darwin") and kind != "software"


def most_work(kind: str) -> int:
    return _MOST_WORK.get(kind, _MOST_WORK_ELSEWHERE)


def is_long(work: int, kind: str) -> bool:
    """Whether a submission full of such dispatches would be too long."""
    return work * _MOST_DISPATCHES > most_work(kind)


def in_pieces(
    shader: Shader, fields: list[Any], dispatches: Sequence[tuple[Command, int]], kind: str
) -> list[Command]:
    """Cuts up dispatches, given the work of each. The pieces' params are `fields` as bytes."""
    at = [param.key for param in shader.params].index(FIRST_GROUP.key)
    most_pieces = max(_MOST_PIECES // len(dispatches), 1)
    commands: list[Command] = []
    for (_, pipeline, group, _, x, y), work in dispatches:
        wanted = min(-(-work // most_work(kind)), most_pieces)
        size = max(-(-x * y // max(wanted, 1)), _FEWEST_GROUPS.get(kind, _FEWEST_GROUPS_ELSEWHERE))
        for first, *counts in _pieces(x * y, size):
            params = shader.param_layout.pack(*fields[:at], first, *fields[at + 1 :])
            commands.append((DISPATCH, pipeline, group, params, *counts))
            commands += [(CUT,)] * is_long(work, kind)
    return commands


def _pieces(groups: int, size: int) -> Iterator[tuple[int, int, int]]:
    """The first group of each, and its counts. They are exact, or some groups would run twice."""
    first = 0
    while first < groups:
        count = min(size, groups - first)
        width = min(count, MAX_GROUPS_AN_AXIS)
        yield first, width, count // width
        first += count // width * width


def first_submission(commands: Sequence[Command]) -> int:
    """How many of the commands go in it."""
    dispatches = 0
    for count, command in enumerate(commands, 1):
        dispatches += command[0] in (DISPATCH, DISPATCH_INDIRECT)
        if command[0] == CUT or dispatches == _MOST_DISPATCHES:
            return count
    return len(commands)
