"""Options that name further columns of a table: its errors, its labels, and which to log."""

from typing import Any, NamedTuple, Self

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.cli.options import word_or_number
from pcfmix.data.non_detects import Bounded
from pcfmix.files.read import Reading
from pcfmix.files.table import matching, quote


class Beside(NamedTuple):
    """`columns` are all read as values. The errors follow the true ones, and then, since only one
    column of text is read, any labels that go with groups.
    """

    columns: list[str]
    value_count: int
    error_count: int
    has_labels: bool
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        values: list[str],
        errors: str | None,
        labels: str | None,
        by: str | None,
        logged: list[str],
        model: dict[str, Any],
    ) -> Self:
        options: dict[str, Any] = {}
        names = [name.strip() for name in errors.split(",")] if errors and len(values) > 1 else []
        if names and len(names) != len(values):
            raise InputError(
                f"--errors must list {len(values)} columns or numbers, one for each -c"
            )
        are_numbers = [isinstance(word_or_number(name), float) for name in names]
        if any(are_numbers) and not all(are_numbers):
            raise InputError("--errors must list columns by name, or numbers, and not both")
        if any(are_numbers):
            options["errors"], names = [float(name) for name in names], []
        if logged and ("log" in model or len(values) < 2):
            raise InputError(
                "--log-column is for some of several columns; for all, give --log alone"
            )
        if logged:
            options["log"] = [_position(values, name) for name in logged]
        if labels and by and not values:
            raise InputError("with --by and --labels, name the values with -c")
        more = [labels] if labels and by else []
        return cls([*values, *names, *more], max(len(values), 1), len(names), bool(labels), options)

    def taken_from(self, reading: Reading) -> dict[str, Any]:
        """The options for `fit`. Only the values are left in `reading`."""
        options, d, data = dict(self.options), self.value_count, reading.data
        if len(self.columns) > d:
            assert isinstance(data, np.ndarray | Bounded)
            cells = data.values if isinstance(data, Bounded) else data
            kept = slice(d) if d > 1 else 0
            reading.data = (
                Bounded(cells[:, kept], data.sides[:, kept])
                if isinstance(data, Bounded)
                else cells[:, kept]
            )
            reading.names = reading.names[:d]
            if self.error_count:
                reading.errors = cells[:, d : 2 * d]
            if len(self.columns) > d + self.error_count:
                return options | {"labels": cells[:, -1]}
        if self.has_labels and reading.labels is None:
            raise InputError("--labels needs rows of values, not a histogram or sketch")
        return options | ({"labels": reading.labels} if self.has_labels else {})


def _position(values: list[str], name: str) -> int:
    if not (found := matching(values, name)):
        raise InputError(f"--log-column must be one of those given with -c, not {quote(name)}")
    return found[0]
