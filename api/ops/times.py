"""Dates and durations. They are computed as i64 counts, so those that meet must share a unit."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from lanewise.array import host_values
from lanewise.array.device_array import Array
from lanewise.array.device_array import time_of as time_of
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError

F = TypeVar("F", bound=Callable[..., Any])

NAT = np.iinfo(np.int64).min
_COUNT = np.dtype(np.int64)
_GENERIC = np.datetime_data(np.dtype("m8"))


def are_among(values: Sequence[Any]) -> bool:
    for value in values:  # noqa: SIM110, since a generator would slow every call
        if time_of(value) is not None:
            return True
    return False


def counts(value: Any) -> Any:
    is_host_time = not isinstance(value, Array) and time_of(value) is not None
    return host_values.as_ndarray(value, "a time")[()] if is_host_time else value


@recorded
def marked(result: Any, time: np.dtype[Any] | None) -> Any:
    """Notes on a device array which time its counts stand for."""
    if isinstance(result, Array):
        result._set_time(time if result.dtype == np.int64 else None)
    return result


def in_unit_of_a(function: F) -> F:
    """For a function whose first result has the unit of its argument `a`, if that holds times."""
    position = function.__code__.co_varnames.index("a")

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        result = function(*args, **keywords)
        a = args[position] if position < len(args) else keywords["a"]
        first = result[0] if type(result) is tuple else result
        is_out = any(first is value for value in (*args, *keywords.values()))
        if isinstance(a, Array | np.ndarray) and time_of(a) is not None and not is_out:
            marked(first, time_of(a))
        return result

    return cast("F", call)


def check_unit(written: Any, sources: Sequence[Any], what: str) -> None:
    """Refuses to compute an array of times from times in another unit. Kernels see only counts."""
    if (own := time_of(written)) is None:
        return
    for source in sources:
        if source is None or type(source) in (bool, int, float):
            continue
        is_array = isinstance(source, Array)
        time = time_of(source if is_array else host_values.with_times(source, "an argument"))
        if time is not None and np.datetime_data(time) not in (np.datetime_data(own), _GENERIC):
            raise ArgumentError(
                f"{what} is {own}, and another argument is {time}; give them one unit with "
                "`.astype(...)` on the host, or pass `.view('int64')` of it to write plain counts"
            )


def check_one_unit(values: Sequence[Any], name: str) -> None:
    times = [time for value in values if (time := time_of(value)) is not None]
    if len(set(map(np.datetime_data, times))) > 1:
        raise ArgumentError(
            f"`{name}` got {' and '.join(map(str, times))}; give them one unit with `.astype(...)`"
        )


def refuse_unknown_units(values: Sequence[Any], name: str, numpy_allows: bool) -> None:
    """Plain int64 may be the counts that a kernel or a reduction made of times, in any unit.

    A single time beside it, such as a date to compare with, is seldom in that unit. An array of
    times beside int64 on the host is taken to be in it.
    """
    plain = [x for x in values if getattr(x, "dtype", object) == _COUNT and time_of(x) is None]
    on_device = any(isinstance(x, Array) for x in plain)
    for value in values if plain else ():
        if isinstance(value, Array) or (time := time_of(value)) is None:
            continue
        if value.ndim:
            is_doubtful = on_device and not numpy_allows
        else:
            is_doubtful = on_device or not numpy_allows
        if is_doubtful:
            raise ArgumentError(
                f"`{name}` got a {time} and an int64, whose unit of time it cannot know; "
                "turn the time into a count of that unit, as in "
                f"`t.astype('{time.type.__name__}[ns]').astype('int64')`"
            )


def in_units(
    values: Sequence[Any], wanted: Sequence[np.dtype[Any]], gives_time: bool, name: str
) -> list[Any]:
    """Each value, with a time converted to its `wanted` dtype, as counts."""
    times = [(x, to) for x, to in zip(values, wanted, strict=True) if time_of(x) is not None]
    changing = [(x, to) for x, to in times if _unit(x) not in (np.datetime_data(to), _GENERIC)]
    for value, to in changing:
        # The counts that come back carry no unit, so they must be in that of the caller's arrays.
        hides_unit = gives_time and (value.ndim or not any(x.ndim for x, _ in times))
        if hides_unit or isinstance(value, Array):
            given = " and ".join(str(time_of(x)) for x, _ in times)
            where = ", before it goes to the device" if isinstance(value, Array) else ""
            raise ArgumentError(
                f"`{name}` got {given}; give them one unit: convert the {time_of(value)} with "
                f"`.astype('{to}')`{where}"
            )
    return [
        counts(_converted(x, to, name) if any(x is each for each, _ in changing) else x)
        for x, to in zip(values, wanted, strict=True)
    ]


def _unit(value: Any) -> tuple[str, int]:
    time = time_of(value)
    assert time is not None
    return np.datetime_data(time)


def _converted(value: Any, to: np.dtype[Any], name: str) -> Any:
    if (converted := host_values.exact_times(value, to)) is not None:
        return converted
    raise ArgumentError(
        f"`{name}` got a {value.dtype} that {to} cannot hold; "
        "give all its times a unit that holds them, with `.astype(...)`"
    )


def refuse_nat(array: np.ndarray[Any, Any], what: str) -> None:
    if array.dtype.kind in "mM" and np.isnat(array).any():
        raise ArgumentError(
            f"{what} has NaT, which would count as the least int64; "
            "leave it out, as in `t[~np.isnat(t)]`"
        )
