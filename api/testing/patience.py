"""An interpreter that gives up on a case that runs for too long."""

from dataclasses import dataclass
from functools import partial

from lanewise.ir import schedule
from lanewise.ir.interpreter.lockstep import Batch, Frame, Run, Value
from lanewise.ir.nodes import Inst, Loop
from lanewise.ir.types import Lanes
from lanewise.runtime.reference import ReferenceDevice

# An edge value as a loop's bound would keep any device busy for hours.
_MOST_STEPS, _FEWEST_STEPS = 100_000, 3_000


class TooLongError(Exception):
    """The interpreter has given up on a case."""


class Patience:
    """The interpreter's limit on steps. It halves each time that a case exceeds it."""

    def __init__(self) -> None:
        self.limit = _MOST_STEPS

    def interpreter(self) -> ReferenceDevice:
        return ReferenceDevice(lambda: partial(PatientBatch, self, of_call=_Count()))


@dataclass(slots=True)
class _Count:
    """How many steps have been taken."""

    steps: int = 0


class PatientBatch(Batch):
    """Counts its steps, and raises `TooLongError` at the limit."""

    def __init__(
        self,
        patience: Patience,
        launch: Run,
        loop: Loop | None,
        groups: Lanes,
        of_call: _Count | None = None,
    ) -> None:
        super().__init__(launch, loop, groups)
        self._patience = patience
        # Host code can launch a loop without end, so then all the launches count together.
        self._count = of_call if of_call and schedule.is_scheduled(launch.kernel) else _Count()

    def operands(self, inst: Inst, frame: Frame, mask: Lanes) -> list[Value]:
        patience = self._patience
        self._count.steps += 1 + len(mask) // 1024
        if self._count.steps > patience.limit:
            patience.limit = max(patience.limit // 2, _FEWEST_STEPS)
            raise TooLongError
        return super().operands(inst, frame, mask)
