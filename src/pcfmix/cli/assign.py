"""`pcfmix fit --assign`: each row's component."""

from pathlib import Path
from typing import Any

import numpy as np

import pcfmix
from pcfmix._util.arrays import Floats
from pcfmix._util.table_file import write_table
from pcfmix.data.gate import pieces
from pcfmix.files.formats import name_of
from pcfmix.files.gather import MOST_HELD_CELLS
from pcfmix.files.read import Reading
from pcfmix.model.gaussians import shares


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
    posteriors = _posteriors(fit, values, errors)
    names = [*range(1, fit.k + 1), "background"]
    likeliest = (posteriors.argmax(axis=0) + 1) % (fit.k + 1)  # 0 for the background
    results: dict[str, Any] = {
        "component": np.ma.array(likeliest, mask=np.isnan(posteriors[0])),
        **{f"posterior_{name}": share for name, share in zip(names, posteriors, strict=False)},
    }
    if len(files) > 1:
        results["file"] = np.repeat(np.array([*map(name_of, files)], dtype=object), reading.rows)
    inputs: dict[str, Any] = {}
    for at, name in enumerate(reading.names):
        is_taken = name.lower() in map(str.lower, [*results, *inputs])
        inputs[f"{name} (input {at + 1})" if is_taken else name] = table[:, at]
    write_table(output, inputs | results, force)


def _posteriors(fit: pcfmix.Fit, values: Floats, errors: Floats | float | None) -> Floats:
    """A row for each component, and last for the background if there is one: (k or k + 1, n)."""
    found = np.empty((fit.k + (fit.background > 0), len(values)))
    errors = np.broadcast_to(0.0 if errors is None else errors, len(values))
    for part in pieces(range(len(values))):
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            found[:, part] = shares(
                fit.data.log_terms(fit, values[part], errors[part])[: len(found)]
            )
    return found
