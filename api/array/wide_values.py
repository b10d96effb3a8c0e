"""Wide integers on the host: uint64 words along a last axis, or Python's integers."""

from typing import Any

from lanewise.array import host_values
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.ir.integers import from_words


def to_ints(words: Any) -> Any:
    """The `u128` or `u256` values in `words`, as an object array of Python's integers.

    `words` is a uint64 array, on the host or on a device, with a last axis of 2 or 4, least first.
    The result lacks that axis, and is one `int` if there is no other.
    """
    array = words.numpy() if isinstance(words, Array) else host_values.as_ndarray(words, "`words`")
    if host_values.wide_type_of(array) is None:
        raise ArgumentError(
            "`to_ints` takes a uint64 array with a last axis of 2 or 4, not "
            f"{array.dtype.name} with shape {array.shape}"
        )
    return from_words(array)[()]
