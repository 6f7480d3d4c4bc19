"""`pcfmix fit --assign`: each row's component."""

from pathlib import Path
from typing import Any

import numpy as np

import pcfmix
from pcfmix._util.table_file import write_table
from pcfmix.data.non_detects import Bounded
from pcfmix.files.formats import name_of
from pcfmix.files.gather import MOST_HELD_CELLS
from pcfmix.files.read import Reading


def write_assignments(
    output: Path,
    fit: pcfmix.Fit,
    reading: Reading,
    errors: Any,
    files: list[Path],
    force: bool = False,
) -> None:
    """Write the values, the likeliest component and the posteriors, row for row.

    The component is 0 for a row that is in none, and empty for one with no value.
    """
    data = reading.data
    values = data.values if isinstance(data, Bounded) else np.asarray(data)
    table = values.reshape(len(values), -1)
    if len(values) * fit.k > 2 * MOST_HELD_CELLS:
        raise pcfmix.InputError(
            f"--assign can write {2 * MOST_HELD_CELLS:,} posteriors, and {len(values):,} rows "
            f"with k = {fit.k} have more"
        )
    posteriors = fit.posterior(data, errors)
    results: dict[str, Any] = {
        "component": np.ma.array(fit.predict(data, errors) + 1, mask=np.isnan(posteriors[:, 0])),
        **{f"posterior_{j}": share for j, share in enumerate(posteriors.T, 1)},
    }
    if fit.background:
        results["posterior_background"] = (1 - posteriors.sum(axis=1)).clip(0.0)
    if len(files) > 1:
        results["file"] = np.repeat(np.array([*map(name_of, files)], dtype=object), reading.rows)
    inputs: dict[str, Any] = {}
    for at, name in enumerate(reading.names):
        is_taken = name.lower() in map(str.lower, [*results, *inputs])
        inputs[f"{name} (input {at + 1})" if is_taken else name] = table[:, at]
        if isinstance(data, Bounded):  # or a limit would pass for a measurement
            inputs[f"{name} (censored {at + 1})"] = data.sides.reshape(table.shape)[:, at]
    write_table(output, inputs | results, force)
