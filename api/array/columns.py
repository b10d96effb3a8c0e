"""Checks that the columns of pandas, Arrow and Polars keep their values as numpy arrays.

None of those libraries is imported: their objects are known by their attributes.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ir.types import Lanes


def is_tabular(kind: type) -> bool:
    """Whether `kind` is a column or table class of pandas, Arrow or Polars."""
    return hasattr(kind, "isna") or hasattr(kind, "null_count") or hasattr(kind, "itercolumns")


def check_lossless(data: Any, what: str) -> None:
    """Raises if numpy would change the data: by nulls among integers, or by rounding integers.

    Nulls among floats or times are allowed, and become NaN or NaT.
    """
    found = list(_columns(data))
    for position, column in enumerate(found):
        if _has_nulls(column) and _declared_dtype(column).kind in "bui":
            name = what if column is data else f"column {position} of {what}"
            fill = "fillna" if hasattr(column, "fillna") else "fill_null"
            raise ArgumentError(
                f"{name} has nulls, which an array of integers or bools cannot hold; "
                f"replace them first, with the column's `.{fill}(value)`"
            )
    if len(found) > 1 and (shared := _declared_dtype(data)).kind == "f":
        for position, column in enumerate(found):
            if _declared_dtype(column).kind in "ui" and _rounds(np.asarray(column), shared):
                raise ArgumentError(
                    f"column {position} of {what} has integers that would be rounded to "
                    f"{shared.name}, the type that the columns share; pass each column by itself"
                )


def _declared_dtype(data: Any) -> np.dtype[Any]:
    """The dtype of `data` with no rows, and so with no nulls that would make numpy change it."""
    return np.asarray(getattr(data, "iloc", data)[:0]).dtype


def _rounds(integers: Lanes, dtype: np.dtype[Any]) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((integers.astype(dtype).astype(integers.dtype) != integers).any())


def _columns(data: Any) -> Iterable[Any]:
    for method in ("itercolumns", "iter_columns"):  # Arrow, Polars
        if hasattr(type(data), method):
            return list(getattr(data, method)())
    return [column for _, column in data.items()] if hasattr(type(data), "itertuples") else [data]


def _has_nulls(column: Any) -> bool:
    if hasattr(type(column), "isna"):
        # A column that numpy backs has no nulls but NaN and NaT, so it needs no search.
        return not isinstance(column.dtype, np.dtype) and bool(column.isna().any())
    count = column.null_count
    return bool(count() if callable(count) else count)
