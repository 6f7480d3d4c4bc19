"""`pcfmix fit --assign`: each row's component."""

from pathlib import Path
from typing import Any

import numpy as np

import pcfmix
from pcfmix.base.table_file import write_table
from pcfmix.cli.console import say
from pcfmix.files.formats import name_of
from pcfmix.files.read import Reading
from pcfmix.inference.membership import posterior_with_errors

_CHUNK = 1 << 16


def write_assignments(
    output: Path, fit: pcfmix.Fit, reading: Reading, errors: Any, files: list[Path]
) -> None:
    """Write the values, the likeliest component and the posteriors, row for row."""
    values = np.asarray(reading.data)
    table = values.reshape(len(values), -1)
    shares = np.empty((fit.k, len(values)))
    for start in range(0, len(values), _CHUNK):
        rows = slice(start, start + _CHUNK)
        if errors is None:
            shares[:, rows] = fit.mixture.posterior(values[rows]).T
        else:
            each = np.broadcast_to(errors, len(values))[rows]
            shares[:, rows] = posterior_with_errors(fit.mixture, values[rows], each).T
    shares[:, np.isnan(table).all(axis=1)] = np.nan
    results: dict[str, Any] = {
        "component": np.ma.array(shares.argmax(axis=0) + 1, mask=np.isnan(shares[0])),
        **{f"posterior_{j}": share for j, share in enumerate(shares, 1)},
    }
    if len(files) > 1:
        results["file"] = np.repeat(np.array([*map(name_of, files)], dtype=object), reading.rows)
    inputs: dict[str, Any] = {}
    for at, name in enumerate(reading.names):
        is_taken = name.lower() in map(str.lower, [*results, *inputs])
        inputs[f"{name} (input {at + 1})" if is_taken else name] = table[:, at]
    write_table(output, inputs | results)
    say(f"Wrote the components of {len(values):,} rows to {output}.")
