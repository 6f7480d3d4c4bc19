"""`pcfmix fit --assign`: each row's component."""

from pathlib import Path
from typing import Any

import numpy as np

import pcfmix
from pcfmix._util.table_file import write_table
from pcfmix.files.formats import name_of
from pcfmix.files.gather import MOST_HELD_CELLS
from pcfmix.files.read import Reading
from pcfmix.inference.assignment import posteriors


def write_assignments(
    output: Path,
    fit: pcfmix.Fit,
    reading: Reading,
    errors: Any,
    files: list[Path],
    force: bool = False,
) -> None:
    """Write the values, the likeliest component and the posteriors, row for row.

    A row that the fit did not use has no component.
    """
    values = np.asarray(reading.data)
    table = values.reshape(len(values), -1)
    if len(values) * fit.k > 2 * MOST_HELD_CELLS:
        raise pcfmix.InputError(
            f"--assign can write {2 * MOST_HELD_CELLS:,} posteriors, and {len(values):,} rows "
            f"with k = {fit.k} have more"
        )
    shares = posteriors(fit, values, errors)
    names = [*range(1, fit.k + 1), "background"]
    likeliest = (shares.argmax(axis=0) + 1) % (fit.k + 1)  # 0 for the background
    results: dict[str, Any] = {
        "component": np.ma.array(likeliest, mask=np.isnan(shares[0])),
        **{f"posterior_{name}": share for name, share in zip(names, shares, strict=False)},
    }
    if len(files) > 1:
        results["file"] = np.repeat(np.array([*map(name_of, files)], dtype=object), reading.rows)
    inputs: dict[str, Any] = {}
    for at, name in enumerate(reading.names):
        is_taken = name.lower() in map(str.lower, [*results, *inputs])
        inputs[f"{name} (input {at + 1})" if is_taken else name] = table[:, at]
    write_table(output, inputs | results, force)
