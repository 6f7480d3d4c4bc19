"""From a path and a choice of column to the data that `fit` takes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.base.errors import InputError
from pcfmix.data.histogram import Histogram
from pcfmix.files.binary import open_npy, open_parquet
from pcfmix.files.table import Table, same_name

_BIN_COLUMNS = ("lower", "upper", "count")
_MOST_LISTED = 30


@dataclass(frozen=True)
class Reading:
    data: Floats | Histogram
    sample_weight: Floats | None
    description: str  # what was read, for the user to check


def read(
    path: Path,
    column: str | None = None,
    weight_column: str | None = None,
    decimal: str | None = None,
) -> Reading:
    """Read one column, or a histogram if none is chosen and the file has lower, upper, count."""
    table = _open(path, column, decimal)
    remark = f" ({table.remark})" if table.remark else ""
    is_histogram = all(any(same_name(a, b) for b in table.names) for a in _BIN_COLUMNS)
    if is_histogram and column is None and weight_column is None:
        histogram = _histogram(*table.load([_find(table, name) for name in _BIN_COLUMNS]))
        return Reading(histogram, None, f"a histogram of {histogram.counts.size:,} bins{remark}")

    weights_at = [] if weight_column is None else [_find(table, weight_column)]
    position = _only_numeric(table, weights_at) if column is None else _find(table, column)
    if position in weights_at:
        raise InputError("the values and their weights must be different columns")
    values, *weights = table.load([position, *weights_at])
    description = f"{len(values):,} rows of column {table.names[position]!r}"
    description += "".join(f", weighted by {table.names[at]!r}" for at in weights_at)
    return Reading(values, weights[0] if weights else None, description + remark)


def _open(path: Path, column: str | None, decimal: str | None) -> Table:
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            raise InputError(
                f"{path} {'is not a regular file' if path.exists() else 'does not exist'}"
            )
        if suffix in (".xlsx", ".xls", ".ods", ".npz", ".zip", ".json", ".sketch"):
            raise InputError(f"cannot read {suffix} files; save the data as CSV, Parquet or NPY")
        if suffix == ".npy":
            return open_npy(path)
        if suffix in (".parquet", ".pq"):
            return open_parquet(path)
        from pcfmix.files.text import open_text  # NPY files need not wait for DuckDB

        return open_text(path, column, decimal)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _find(table: Table, name: str) -> int:
    """The position of a column: by its exact name, or else in any letter case."""
    matches = [at for at, other in enumerate(table.names) if other == name]
    matches = matches or [at for at, other in enumerate(table.names) if same_name(other, name)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are named {name!r}; rename all but one")
    if not matches:
        listed = _listed(table, list(range(len(table.names))))
        raise InputError(f"there is no column {name!r}; the columns are {listed}")
    return matches[0]


def _only_numeric(table: Table, taken: list[int]) -> int:
    candidates = [at for at in table.numeric if at not in taken]
    if not candidates:
        raise InputError("the file has no column of numbers")
    if len(candidates) > 1:
        raise InputError(f"choose one of the numeric columns with -c: {_listed(table, candidates)}")
    return candidates[0]


def _listed(table: Table, positions: list[int]) -> str:
    names = ", ".join(repr(table.names[at]) for at in positions[:_MOST_LISTED])
    rest = len(positions) - _MOST_LISTED
    return names + f" and {rest:,} more" * (rest > 0) + f" ({table.remark})" * bool(table.remark)


def _histogram(lower: Floats, upper: Floats, counts: Floats) -> Histogram:
    """Bins may come in any order. A gap between two is a bin with nothing in it."""
    table = np.array([lower, upper, counts], dtype=np.float64)
    if not table.size or np.isnan(table).any():
        raise InputError(
            "every bin needs a lower, an upper and a count; write open ends as -Inf and Inf"
        )
    lower, upper, counts = table[:, np.argsort(table[0])]
    gaps, widths = lower[1:] - upper[:-1], np.abs(upper - lower)
    slack = 1e-6 * np.minimum(widths[1:], widths[:-1])  # edges written with rounding error
    if (gaps < -slack).any():
        at = int((gaps < -slack).argmax())
        raise InputError(
            f"bins overlap: one ends at {upper[at]:g}, and the next starts at {lower[at + 1]:g}"
        )
    after = np.flatnonzero(gaps > slack) + 1
    if after.size == gaps.size > 1 and gaps.max() < widths.min():
        raise InputError(
            f"no bin meets the next ({upper[0]:g}, then {lower[1]:g}); "
            "give the true boundaries, so that each upper is the next lower"
        )
    edges = np.insert(np.append(lower, upper[-1]), after, upper[after - 1])
    return Histogram(edges, np.insert(counts, after, 0.0))
