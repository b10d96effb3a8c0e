"""Repeats calls on device arrays without running their Python again.

A call's *form* is the `ArrayType` of each array, and the Python type of each other argument. A
*plan* is a replay of one call, and the conditions under which a later call of that form would have
made the same launches. Whatever a plan is unsure of takes the long way.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from itertools import combinations
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from lanewise.array.device_array import Array
from lanewise.array.recorder import active
from lanewise.base.errors import LanewiseError
from lanewise.base.lru import FIFO, LRU
from lanewise.calls import moving_views, trees
from lanewise.calls.replay import Picker, Replay, picker
from lanewise.calls.staging import Stage, allocation_of
from lanewise.calls.view_binding import is_view
from lanewise.ir.types import BOOL, F32, F64, Scalar
from lanewise.programs.driver import Program
from lanewise.runtime.device import Device, entered

F = TypeVar("F", bound=Callable[..., Any])
Args: TypeAlias = Sequence[Any]
Keywords: TypeAlias = Mapping[str, Any]
# Says which arguments of a call only its one program reads: by position, their keys and types.
FreeScalars: TypeAlias = Callable[[Program, Args, Keywords], dict[int, tuple[str, Scalar]]]

MISSED = object()
WITH_PLANS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""For each function that a listener is handed, the same with its plans."""
_MOST_FORMS = _MOST_CHOICES = 512
_MOST_ITEMS = 64
# For one form and choice there is a plan for each way in which the arguments have overlapped.
_MOST_PLANS = 16
_PLAIN = (type(None), type(...), bool, int, float, complex, str)
# Equal values of one of these types mean the same. 0.0 and -0.0, or (1,) and (1.0,), do not.
_COMPARED_AS_THEY_ARE = (type(None), int, str, np.dtype, np.integer, np.bool_)


class _Plan:
    """The replay of one staged call, and what a later call must have in common with it."""

    def __init__(
        self, stage: Stage, stand_ins: Args, result: Any, ranges: list[tuple[int, float, float]]
    ) -> None:
        self._device, self._ranges = stage.real, ranges
        arrays = {k: allocation_of(x) for k, x in enumerate(stand_ins) if type(x) is Array}
        written = {block for launch in stage.launches for block in launch.writes}
        self._sharing = [
            (first, second, one is other)
            for (first, one), (second, other) in combinations(arrays.items(), 2)
            if one is other or one in written or other in written
        ]
        """Pairs of arguments, and whether they are one memory, where that made a difference."""

        # An argument that is returned, as `out=` is, must come back as the same object.
        given = {id(x): k for k, x in enumerate(stand_ins) if type(x) is Array}
        new = list({id(x): x for x in trees.leaves(result) if x is not None}.values())
        new = [x for x in new if id(x) not in given]
        positions = given | {id(x): len(stand_ins) + k for k, x in enumerate(new)}
        self._shape = trees.mapped(lambda x: positions.get(id(x)), result)
        """The result, with each array's position among the arguments and then the new arrays."""
        self._is_one_new_array = len(new) == 1 and type(result) is Array
        has_views = any(map(is_view, stand_ins))
        self._views = moving_views.MovingViews(stage, stand_ins) if has_views else None
        self._replay = Replay(stage.real, stage.launches, new)

    def run(self, values: tuple[Any, ...]) -> Any:
        chosen = entered.get()
        if chosen and chosen[-1] is not self._device:
            return MISSED
        for position, low, high in self._ranges:
            if not low <= values[position] <= high:
                return MISSED
        for first, second, is_shared in self._sharing:
            if (values[first]._memory is values[second]._memory) is not is_shared:
                return MISSED
        registers = self._views.extended(values) if self._views else values
        if registers is None:
            return MISSED
        new, shape = self._replay.run(registers), self._shape
        if self._is_one_new_array:
            return new[0]
        if shape is None:
            return None
        if type(shape) is int:
            return values[shape]
        return trees.mapped(partial(_item, (*values, *new)), shape)


def _item(items: Args, position: int | None) -> Any:
    return None if position is None else items[position]


class _Choices:
    """The plans for one form, by the values of the arguments that may not vary."""

    def __init__(self, fixed: list[int], values: Args) -> None:
        self.fixed = fixed
        self.plans: FIFO[Hashable, list[_Plan]] = FIFO(_MOST_CHOICES)
        pick = picker(fixed)
        is_simple = all(isinstance(x, _COMPARED_AS_THEY_ARE) or callable(x) for x in pick(values))
        self.key: Picker = pick if is_simple else lambda x: tuple(map(trees.comparable, pick(x)))


@dataclass(slots=True)
class _Attempts:
    """How often a call without a plan has been made, and whether it turned out to allow none."""

    count: int = 0
    is_hopeless: bool = False


class Plans:
    """The plans of one function. Its launches must depend on nothing but its arguments."""

    def __init__(self) -> None:
        self._forms: FIFO[Hashable, _Choices] = FIFO(_MOST_FORMS)
        self._attempts: LRU[Hashable, _Attempts] = LRU(_MOST_FORMS)
        self._dtypes: set[Hashable] = set()

    def repeat(self, args: tuple[Any, ...], keywords: Keywords) -> Any:
        """The call's result, or `MISSED` if no plan serves it."""
        values, form = (*args, *keywords.values()) if keywords else args, [*keywords]
        for value in values:
            form.append(value._type if type(value) is Array else type(value))  # type: ignore[arg-type]
        choices = self._forms.get(tuple(form))
        if choices is not None:
            for plan in choices.plans.get(choices.key(values), ()):
                if (result := plan.run(values)) is not MISSED:
                    return result
        return MISSED

    def learn(
        self,
        function: Callable[[Args, Keywords], Any],
        args: tuple[Any, ...],
        keywords: Keywords,
        free_scalars: FreeScalars | None = None,
    ) -> Any:
        """Makes a call that `repeat` missed, through a new plan if it can.

        A plan costs more than the long way, and slices often have a new size each time. So one is
        made only for a call that has been seen before, or for the first with its dtypes. That one
        has kernels to compile, and a replay has the driver compile them side by side. Without
        `free_scalars`, each new number makes a new call.
        """
        values = (*args, *keywords.values())
        device = _device_for_plan(values)
        if device is None:
            return function(args, keywords)
        form: Any = (
            *keywords,
            *[x._type if type(x) is Array else type(x) for x in values],
        )
        others = [trees.comparable(x) for x in values if type(x) is not Array]
        attempts = self._attempts.get((form, *([] if free_scalars else others)), _Attempts)
        attempts.count += 1
        dtypes = tuple(x.dtype for x in values if type(x) is Array)
        is_cold = dtypes not in self._dtypes
        self._dtypes.add(dtypes)
        if attempts.is_hopeless or (attempts.count == 1 and not is_cold):
            return function(args, keywords)

        stage = Stage(device)
        stand_ins = [stage.stand_in(value, k) for k, value in enumerate(values)]
        moving_views.anchor(stand_ins)
        result = _staged(stage, function, stand_ins, keywords)
        if result is MISSED:
            result = function(args, keywords)
            attempts.is_hopeless = True  # only now, since bad arguments prove nothing
            return result
        ranges = []
        if free_scalars and stage.launches:
            launch = stage.launches[-1]
            for position, (key, type_) in free_scalars(launch.program, args, keywords).items():
                bounds = _safe_range(values[position], type_)
                if bounds and bounds[0] <= values[position] <= bounds[1]:
                    ranges.append((position, *bounds))
                    launch.varying[key] = position
        plan, varying = _Plan(stage, stand_ins, result, ranges), [each[0] for each in ranges]
        fixed = [k for k, x in enumerate(values) if type(x) is not Array and k not in varying]
        choices = self._forms.get(form)
        if choices is None or choices.fixed != fixed:
            self._forms.put(form, choices := _Choices(fixed, values))
        choice = choices.key(values)
        choices.plans.put(choice, [*choices.plans.get(choice, ()), plan][-_MOST_PLANS:])
        return plan.run(values)


def _device_for_plan(values: Args) -> Device | None:
    """Where a plan for these arguments would run, if there can be one."""
    devices = set(entered.get()[-1:])
    arrays = [value for value in values if type(value) is Array]
    devices.update(array.device for array in arrays)
    if not arrays or len(devices) > 1 or any(array._type.time is not None for array in arrays):
        return None
    device = devices.pop()
    is_plain = all(type(value) is Array or _is_plain(value) for value in values)
    return device if is_plain and not device.is_staging else None


def _is_plain(value: Any) -> bool:
    """Whether it is small, and a key made of it now says what it will mean later."""
    if type(value) in (tuple, list, range):
        return len(value) <= _MOST_ITEMS and all(map(_is_plain, value))
    if type(value) is slice:
        return all(map(_is_plain, trees.leaves(value)))
    if isinstance(value, np.generic):
        return value.dtype.kind not in "mM"
    if callable(value):
        return isinstance(value, Hashable) and not getattr(value, "_is_live", False)
    return type(value) in _PLAIN or isinstance(value, np.dtype)


def _staged(
    stage: Stage, function: Callable[[Args, Keywords], Any], values: Args, keywords: Keywords
) -> Any:
    """What the call gives on `stage`, or `MISSED` if its launches cannot be replayed."""
    count = len(values) - len(keywords)
    try:
        with stage:
            result = function(values[:count], dict(zip(keywords, values[count:], strict=True)))
    except LanewiseError:  # it may need the arrays' contents; if not, the long way raises again
        return MISSED
    stage.close()
    only_arrays = all(x is None or type(x) is Array for x in trees.leaves(result))
    if not (stage.can_be_planned and only_arrays):
        return MISSED
    # A new view of a view would have to move with it.
    new = (x for x in trees.leaves(result) if is_view(x) and not any(x is y for y in values))
    return MISSED if any(moving_views.anchor_of(x) is not None for x in new) else result


def _safe_range(value: Any, to: Scalar) -> tuple[float, float] | None:
    """Within it, values of this Python type reach the device as they are."""
    own = isinstance(value, np.generic) and value.dtype == to.dtype
    if to in (F32, F64):
        largest = float(np.finfo(to.dtype).max) if own or type(value) is float else 2**53
        return (-largest, largest) if own or type(value) in (int, float) else None
    exact = own or type(value) is (bool if to is BOOL else int)
    return (to.min, to.max) if exact and to.kind in "bui" and type(value) is not np.bool_ else None


def planned(function: F, is_one_step: bool = False) -> F:
    """Gives `function` plans. A fused function records the calls that it makes, one by one."""
    plans = Plans()

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if recorder := active.get():
            return (
                recorder.call(function, args, keywords) if is_one_step else spread(args, keywords)
            )
        result = plans.repeat(args, keywords)
        return plans.learn(spread, args, keywords) if result is MISSED else result

    def spread(args: Args, keywords: Keywords) -> Any:
        return function(*args, **keywords)

    WITH_PLANS[function] = call
    return cast("F", call)


def replayed(function: F) -> F:
    """Like `planned`, but a fused function records it as one step, since it looks at sizes."""
    return planned(function, is_one_step=True)
