"""The recordings of one signature, and when each may stand for the function."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lanewise.graphs.graph import Graph
from lanewise.graphs.graph_cache import GraphCache
from lanewise.graphs.places import Place
from lanewise.graphs.recording import Recording
from lanewise.graphs.snapshot import Snapshot

_MOST_MEMOS = 16
# The most calls after which a function that rotates its buffers is back where it began.
_LONGEST_CYCLE = 4
_CALLS_BETWEEN_SNAPSHOTS = 32


@dataclass(eq=False, slots=True)
class Memo:
    """A recording that can be replayed in place of the function while its snapshot holds."""

    snapshot: Snapshot
    recording: Recording
    graphs: GraphCache
    moves: Sequence[tuple[Place, Any]]
    """What the run wrote to Python's state."""
    misses: int = 0

    def repeat_moves(self) -> None:
        for place, value in self.moves:
            place.write(value)


@dataclass(slots=True)
class CallHistory:
    """The recordings and counters for the calls that share one signature."""

    memos: list[Memo] = field(default_factory=list)
    runs: int = 0
    """How many times the function itself has run since the last replay."""
    is_new: bool = True
    uses_host_arrays: bool = False

    def add(self, memo: Memo) -> None:
        self.memos = [memo, *self.memos[: _MOST_MEMOS - 1]]

    def find(self, inputs: Sequence[Any]) -> tuple[Memo, Graph, list[Any]] | None:
        """A memo that serves this call, with its graph and registers."""
        for memo in self.memos:
            if not memo.snapshot.holds():
                memo.misses += 1
                # A stale memo is dropped, or it would keep alive arrays that the user has let go
                # of.
                if not memo.moves or memo.misses > _LONGEST_CYCLE:
                    self.memos = [other for other in self.memos if other is not memo]
            elif found := memo.graphs.find(memo.recording, inputs):
                self.runs = memo.misses = 0
                return memo, *found
        return None

    def wants_snapshot(self) -> bool:
        """Whether to take a snapshot. They are costly, and wasted if the state always changes."""
        is_due = self.runs <= _LONGEST_CYCLE or self.runs % _CALLS_BETWEEN_SNAPSHOTS == 0
        # A snapshot is also what finds the places where the function stores numpy arrays.
        return is_due or self.uses_host_arrays
