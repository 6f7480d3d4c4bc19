"""`pcfmix fit --assign`: each row's component."""

from pathlib import Path
from typing import Any

import numpy as np

import pcfmix
from pcfmix.base.arrays import Floats
from pcfmix.base.table_file import write_table
from pcfmix.data.multivariate.census import outside
from pcfmix.data.points import Points
from pcfmix.estimators.multivariate.layout import HIGH, LOW
from pcfmix.files.formats import name_of
from pcfmix.files.read import Reading
from pcfmix.inference.membership import posterior_with_errors

_CHUNK = 1 << 16


def write_assignments(
    output: Path, fit: pcfmix.Fit, reading: Reading, errors: Any, files: list[Path]
) -> None:
    """Write the values, the likeliest component and the posteriors, row for row.

    A row that the fit did not use has no component.
    """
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
    shares[:, np.isnan(table).all(axis=1) | _is_set_aside(fit, table)] = np.nan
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


def _is_set_aside(fit: Any, table: Floats) -> np.ndarray:
    if not fit.set_aside.keys() - {"missing"}:
        return np.zeros(len(table), dtype=bool)
    if table.shape[1] > 1:
        return outside(table, fit.assessment.setting.columns[[LOW, HIGH], : fit.d])
    values, evidence = table[:, 0], fit.evidence
    (low, high), (floor, ceiling) = evidence.extent, evidence.setup.censor
    is_unused = (values < low) | (values > high)
    if isinstance(points := evidence.source, Points):
        # A pile-up or a stray can lie between values that were used.
        is_unused = _is_uncovered(points, values, evidence.setup.step)
    is_unused |= outside(table, np.array(evidence.setup.window))
    return is_unused & (values > floor) & (values < ceiling)


def _is_uncovered(points: Points, values: Floats, step: float) -> np.ndarray:
    """Which values no point stands for. A cell's point covers several of its own sigmas."""
    above = points.values.searchsorted(values).clip(max=points.values.size - 1)
    reaches = points.blurs * np.sqrt(points.weights).clip(6.0) + step / 2
    reaches += 1e-6 * np.abs(points.values)  # near ties were joined
    sides = [np.abs(values - points.values[at]) > reaches[at] for at in (above, above - 1)]
    return sides[0] & sides[1]
