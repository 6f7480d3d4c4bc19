"""What is known of a table's rows beside their cells: labels, and errors of measurement."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.gate import (
    LARGEST_VALUE,
    as_numbers,
    column_names,
    columns_of,
    is_frame,
    with_columns,
)
from pcfmix.data.labels import as_labels, factorised
from pcfmix.data.recording import Mapped
from pcfmix.data.rows import FIRST_ERROR, ArrayRows, Block, Rows, array_rows

MOST_CLASSES = 64
Coded = tuple[tuple[str, ...], Floats]  # the label of each component, and a code for each entry


def coded_labels(labels: Any, k: int | None) -> Coded:
    """A code is the number of a component, or NaN. Whole numbers below k are taken as they are,
    and any other labels in sorted order, or in that of their categories.
    """
    if np.ndim(labels) != 1:
        raise InputError("labels must hold one label for each row, with None or -1 where unknown")
    if hasattr(labels, "filled"):
        labels = np.where(np.ma.getmaskarray(labels), None, labels.data)
    given = labels if hasattr(labels, "dtype") else as_labels(labels)
    found, codes, places = factorised(given, len(given))
    names = [name for name in found.tolist() if name not in (-1, "")]
    if (categories := getattr(given.dtype, "categories", None)) is not None:
        names.sort(key=list(categories).index)
    names = [int(name) if isinstance(name, float) and name.is_integer() else name for name in names]
    if names and all(type(name) is int and 0 <= name < (k or 0) for name in names):
        names = list(range(max(names) + 1))
    if len(names) > (k or MOST_CLASSES):
        most = f"k is {k}" if k else f"the limit is {MOST_CLASSES}"
        raise InputError(f"labels has {len(names):,} different labels, and {most}")
    numbers = [names.index(name) if name in names else np.nan for name in found.tolist()]
    return tuple(map(str, names)), np.append(numbers, np.nan)[places][codes]


def named_by(errors: Any, labels: Any) -> tuple[list[str], list[str]]:
    """The columns of a frame that each option names."""
    listed = errors if isinstance(errors, list | tuple) else [errors]
    are_names = bool(listed) and all(isinstance(name, str) for name in listed)
    return list(listed) if are_names else [], [labels] if isinstance(labels, str) else []


def unnamed_columns(frame: Any, named: list[str]) -> list[int]:
    """The positions of the columns that are not named."""
    columns = column_names(frame) if is_frame(frame) else []
    for name in named:
        if columns.count(name) != 1:
            raise InputError(
                f"errors and labels can name a frame's columns, but {name!r} is not one"
            )
    return [at for at, name in enumerate(columns) if name not in named]


def without_named(data: Any, errors: Any, labels: Any) -> tuple[Any, Any, Any]:
    """The same three, with any columns that the options name moved from the frame to them."""
    for_errors, for_labels = named_by(errors, labels)
    if not (named := for_errors + for_labels):
        return data, errors, labels
    kept = unnamed_columns(data, named)
    columns = dict(zip(column_names(data), columns_of(data), strict=True))
    if for_errors:
        errors = np.column_stack([as_numbers(columns[name], "errors") for name in for_errors])
    return with_columns(data, kept), errors, columns[labels] if for_labels else labels


def annotated_in_memory(
    data: Any, sample_weight: Any, errors: Any, labels: Any, k: int | None
) -> Rows:
    data, errors, labels = without_named(data, errors, labels)
    if not (is_frame(data) or isinstance(data, ArrayRows)) and np.ndim(data) == 1:
        data = np.asanyarray(data)[:, None]
    rows = data if isinstance(data, ArrayRows) else array_rows(data, sample_weight)
    return annotated(rows, errors, None if labels is None else coded_labels(labels, k))


def annotated(rows: ArrayRows, errors: Any, labels: Coded | None) -> Rows:
    """Rows in memory, with `errors` as `fit` takes them."""
    n, d = rows.size, rows.d
    classes, codes = labels or ((), np.broadcast_to(np.nan, n))
    if len(codes) != n:
        raise InputError(f"labels has {len(codes):,} entries for {n:,} rows")
    parts = [*rows.parts, codes[:, None]]
    if errors is not None:
        parts.append(as_errors(errors, n, d))
    wide = ArrayRows(tuple(parts), rows.weights, sum(part.shape[1] for part in parts), None)
    return with_extras(wide, d, rows.names, classes, np.ndim(errors) == 3, rows.limits)


def as_errors(errors: Any, n: int, d: int) -> NDArray[Any]:
    """With a row for each row of the table."""
    given = as_numbers(errors, "errors")
    given = given[:, None] if d == given.ndim == 1 and given.size == n else given
    if given.shape == (n, d, d):
        whole = np.nan_to_num(given, posinf=np.nan, neginf=np.nan)
        sizes = np.abs(whole.diagonal(axis1=1, axis2=2))[:, None] ** 0.5 + 1e-150
        scaled = whole / sizes / sizes.swapaxes(1, 2)
        is_symmetric = (np.abs(scaled - scaled.swapaxes(1, 2)) < 1e-6).all()
        if not (is_symmetric and (np.linalg.eigvalsh(scaled) > -1e-6).all()):
            raise InputError("errors must be covariances: symmetric, with no negative variance")
        return given.reshape(n, -1)
    if given.shape not in ((), (d,), (n, d), (n, 1)):
        raise InputError(
            f"errors must be standard deviations of shape {(n, d)} or {(d,)}, or covariances of "
            f"shape {(n, d, d)}, not {given.shape}"
        )
    return np.broadcast_to(given, (n, d))


def with_extras(
    wide: Rows,
    d: int,
    names: tuple[str, ...] | None,
    classes: tuple[str, ...],
    are_covariances: bool = False,
    limits: Floats | None = None,
) -> Rows:
    """From rows that have d values, the code of a label, and then any errors."""
    return Mapped(wide, partial(_parted, d, are_covariances), d, names, limits, classes)


def _parted(d: int, are_covariances: bool, block: Block) -> Block:
    block = block.parted(d)
    if block.extras.shape[1] == FIRST_ERROR:
        return block
    extras, is_gap = block.extras.copy(), np.isnan(block.values)
    errors = extras[:, FIRST_ERROR:]
    if are_covariances:
        is_gap = (is_gap[:, None] | is_gap[:, :, None]).reshape(-1, d * d)
    errors[is_gap] = 0.0
    if (
        not ((np.abs(errors) if are_covariances else errors) >= 0).all()
        or errors.max(initial=0) > LARGEST_VALUE
    ):
        raise InputError("errors must be finite and not negative, wherever a cell has a value")
    errors **= 1 if are_covariances else 2
    return block._replace(extras=frozen(extras))


def error_variances(block: Block) -> Floats:
    """Of each cell, or nothing if the rows have no errors."""
    errors, d = block.extras[:, FIRST_ERROR:], block.values.shape[1]
    return errors[:, :: d + 1 if errors.shape[1] > d else 1] if errors.size else EMPTY
