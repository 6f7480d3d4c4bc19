"""`pcfmix fit --by`: one fit for each group of rows."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from pcfmix._util.errors import InputError
lazy from pcfmix.api.fit_many import fit_many
lazy from pcfmix.data.rows import array_rows
lazy from pcfmix.files.read import Reading
lazy from pcfmix.results.many_fits import ManyFits

By = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Fit each group of rows with one label here.")
]
Joint = Annotated[
    bool, typer.Option("--joint", help="With --by: the groups share means and sigmas.")
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="With --by: a .csv or .parquet table."),
]
Verdicts = Annotated[
    bool, typer.Option("--verdicts", help="With --output: add each fit's verdict, which is slow.")
]


class Grouping(NamedTuple):
    """What a command was told about groups."""

    by: str | None
    joint: bool
    output: Path | None
    verdicts: bool

    def check(self, assign: Path | None) -> None:
        """Refuse options that do not go together."""
        if self.by is None and (self.joint or self.output is not None):
            raise InputError(f"--{'joint' if self.joint else 'output'} needs --by")
        if self.verdicts and self.output is None:
            raise InputError("--verdicts adds to a table, so it needs --by and --output")
        if self.by is not None and assign is not None:
            raise InputError("--assign cannot be used with --by")

    def fit(self, reading: Reading, ks: range | None, model: dict[str, Any]) -> ManyFits:
        if reading.labels is None:
            raise InputError("--by needs rows of values, not a histogram or sketch")
        data: Any = reading.data
        if len(reading.names) > 1:
            data = array_rows(data, None, reading.names)
        columns: dict[str, Any] = {"sample_weight": reading.sample_weight, "errors": reading.errors}
        options = model | {name: column for name, column in columns.items() if column is not None}
        if isinstance(options.get("errors"), list):  # one for each column
            options["errors"] = [options["errors"]] * len(reading.labels)
        k = ks[0] if ks and len(ks) == 1 else ks
        fits = fit_many(data, k, groups=reading.labels, joint=self.joint, **options)
        if not fits.ok.any():
            raise InputError(f"no group could be fitted; in the first, {fits.reasons[0]}")
        return fits
