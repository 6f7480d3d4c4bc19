"""The columns of a pandas, Polars or Arrow table. None of those libraries is imported."""

from typing import Any

from pcfmix.base.errors import InputError


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def column_names(frame: Any) -> list[Any]:
    if hasattr(type(frame), "collect_schema") and not hasattr(frame, "get_columns"):
        raise InputError("a lazy frame holds no values yet; collect it first")
    return list(frame.column_names if _is_arrow(frame) else frame.columns)


def columns_of(frame: Any) -> list[Any]:
    if hasattr(frame, "iloc"):
        return [column for _, column in frame.items()]
    return frame.columns if _is_arrow(frame) else [frame[name] for name in column_names(frame)]


def with_columns(frame: Any, positions: list[int]) -> Any:
    if hasattr(frame, "iloc"):
        return frame.iloc[:, positions]
    return frame.select(positions) if _is_arrow(frame) else frame[:, positions]


def _is_arrow(frame: Any) -> bool:
    return hasattr(type(frame), "column_names")
