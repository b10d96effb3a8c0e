"""What a running kernel tells the host: its first fault, and the lines that it printed.

On a device both travel through one hidden buffer of u32 words, laid out as below.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lanewise.base.errors import BoundsError, KernelError, located
from lanewise.ir.nodes import FIRST_GROUP, LAUNCH_ID, OPAQUE_ZERO, Argument, Inst, Site
from lanewise.ir.types import Lanes, Scalar

STATUS_SLOT = "<status>"
FAULTED, FAULT_LAUNCH, FAULT_SITE, FAULT_AXIS, FAULT_LOW, FAULT_HIGH, LOG_LENGTH = range(7)
HEADER_WORDS = 8
RECORD_WORDS = FAULT_HIGH + 1
# A launch's id has its number in the low half. The high half is the word at which the record of its
# fault starts: 0, the header, unless the host keeps a record for each call after the log.
PLACE_SHIFT = 16
_NUMBER_MASK = (1 << PLACE_SHIFT) - 1
# A line in the log is its launch, its site, and one word for each value (two for 64 bits).
LOG_WORDS = 16_384
STATUS_WORDS = HEADER_WORDS + LOG_WORDS

Values = Mapping[str, Any]
# Gives what is behind a launch's number.
Launches = Callable[[int], tuple[Sequence[Site], Values]]


def leaf_value(leaf: Inst, values: Values) -> int:
    return int(leaf.attr if leaf.is_constant else values[leaf.attr.key])


def argument_value(argument: Argument, values: Values, launch: int = 0) -> Any:
    """What a shader is given for it. Lowering's own arguments are not among `values`."""
    if rule := argument.derived:
        return rule.of(values[rule.key])
    hidden = {OPAQUE_ZERO.key: 0, FIRST_GROUP.key: 0, LAUNCH_ID.key: launch}
    return hidden[argument.key] if argument.key in hidden else values[argument.key]


def words_in(type_: Scalar) -> int:
    return max(type_.bits // 32, 1)


def line_words(site: Site) -> int:
    return 2 + sum(map(words_in, site.types))


def _whole_texts(types: Sequence[Scalar], parts: Sequence[Any]) -> list[str]:
    """A text for each of `parts`. The first part of a compound scalar has that of the whole."""
    texts: list[str] = []
    for type_ in types:
        own = parts[len(texts) :][: len(type_.items) or 1]
        whole = type_.join(own) if type_.parts else own[0]
        texts += [str(whole if type_.is_integer else type_.dtype.type(whole)), *[""] * len(own[1:])]
    return texts


def line_of(site: Site, values: Sequence[Any]) -> str:
    texts = [*(_whole_texts(site.wholes, values) if site.wholes else map(str, values)), ""]
    return "".join(a + b for a, b in zip(site.pieces, texts, strict=True))


@dataclass(eq=False, slots=True)
class Report:
    """A first fault and printed lines, until they are delivered."""

    error: KernelError | None = None
    lines: list[str] = field(default_factory=list)
    lines_dropped: bool = False
    log_length: int = 0
    """How many words of a device's log the interpreter's lines would have taken."""

    def fault(self, site: Site, values: Values, axis: int = 0, index: int = 0) -> None:
        """Records a fault, unless there has been one."""
        self.error = self.error or explain(site, values, axis, index)

    def print(self, site: Site, values: Sequence[Any]) -> None:
        self.lines.append(line_of(site, values))

    def deliver(self) -> None:
        """Prints the lines and raises the fault, once."""
        error, lines, dropped = self.error, self.lines, self.lines_dropped
        self.error, self.lines, self.lines_dropped, self.log_length = None, [], False, 0
        if lines:
            print("\n".join(lines))
        if dropped:
            print(
                f"lanewise: more was printed than the log's {LOG_WORDS * 4 // 1024} KiB hold; "
                "the rest was dropped",
                file=sys.stderr,
            )
        if error:
            raise error


def explain(site: Site, values: Values, axis: int, index: int, suffix: str = "") -> KernelError:
    if site.access is None:
        return KernelError(located(site.message + suffix, site.span))
    buffer = site.access.buffer.declared_for(axis)
    shape = tuple(leaf_value(size, values) for size in buffer.declared_shape)
    index = site.types[axis].wrap(index) - (shape[axis] if axis in site.access.from_end else 0)
    where = f"axis {axis} of " if len(shape) > 1 else ""
    message = f"index {index} is out of bounds for {where}`{buffer.name}` with shape {shape}"
    return BoundsError(located(message + suffix, site.span))


def decode_fault(record: Lanes, launch: Launches) -> KernelError:
    words = record[:RECORD_WORDS].tolist()
    sites, values = launch(words[FAULT_LAUNCH] & _NUMBER_MASK)
    index = words[FAULT_HIGH] << 32 | words[FAULT_LOW]
    return explain(sites[words[FAULT_SITE]], values, words[FAULT_AXIS], index)


def decode(status: Lanes, launch: Launches, report: Report) -> None:
    """Adds the status buffer's header and log to `report`."""
    header, log = status[:HEADER_WORDS].tolist(), status[HEADER_WORDS:]
    if header[FAULTED]:
        report.error = report.error or decode_fault(status, launch)
    report.lines_dropped |= header[LOG_LENGTH] > LOG_WORDS
    position = 0
    # Launches count from 1, so a zero is the room that a dropped line left.
    while position < min(header[LOG_LENGTH], LOG_WORDS) and log[position]:
        site = launch(int(log[position]) & _NUMBER_MASK)[0][log[position + 1]]
        position += 2
        printed = []
        for type_ in site.types:
            words = log[position : position + words_in(type_)]
            printed.append(words.copy().view(type_.widened.dtype).astype(type_.dtype)[0])
            position += len(words)
        report.print(site, printed)
