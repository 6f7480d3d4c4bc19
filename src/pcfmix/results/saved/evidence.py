"""The summary of the data, as a saved fit holds it."""

from typing import Any

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix.data.evidence import BACKGROUND_TERMS, Evidence, Setup, Source
from pcfmix.data.gate import LARGEST_VALUE
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points
from pcfmix.data.sketch.noisy import NoisyPoints
from pcfmix.data.sketch.sketch import as_count
from pcfmix.results.saved.fields import Fields, require


def parts_of(evidence: Evidence) -> tuple[dict[str, Any], dict[str, Floats]]:
    source, setup = evidence.source, evidence.setup
    if isinstance(source, Histogram):
        arrays = {"edges": source.edges, "counts": source.counts}
    else:
        arrays = {"points": np.stack(source)}
    arrays |= {
        "limits": np.array([setup.window, setup.censor, setup.support]),
        "grid": np.array([setup.step, setup.on_grid]),
        "errors": np.stack(setup.errors or [EMPTY] * 3),
        "small_error": np.array(setup.base_error),
        "censored_low": np.stack(evidence.censored[0]),
        "censored_high": np.stack(evidence.censored[1]),
    }
    return {"background": setup.background or "", "uneven_steps": setup.is_uneven}, arrays


def restore(fields: Fields) -> Evidence:
    source: Source
    if "edges" in fields.arrays:
        source = Histogram(fields.array("edges", None), fields.array("counts", None))
        source.closed_edges()
    else:
        rows = _rows(fields, "points", None)
        source = NoisyPoints(*rows) if len(rows) == 4 else Points(*rows)
        require(np.diff(source.values) >= 0)
        require(source.weights > 0)
    window, censor, support = ((low, high) for low, high in fields.array("limits", 3, 2).tolist())
    step, on_grid = fields.array("grid", 2).tolist()
    errors, low, high = (
        Points(*_rows(fields, name, 3)) for name in ("errors", "censored_low", "censored_high")
    )
    background, base_error = fields.fact("background", str), fields.number("small_error")
    require([window[0] < window[1], censor[0] < censor[1], support[0] < support[1]])
    require(
        [0 <= step < LARGEST_VALUE, 0 <= base_error < LARGEST_VALUE, abs(on_grid) <= LARGEST_VALUE]
    )
    require(not background or (background in BACKGROUND_TERMS and np.isfinite(support).all()))
    edges = source.edges if isinstance(source, Histogram) else EMPTY
    if not fields.has_data:  # the bins in which the values were recorded, if any
        edges = fields.array("recorded_edges", None)
        edges = edges if not edges.size else Histogram(edges, np.ones(edges.size - 1)).edges
    spread = errors if errors.values.size else None
    setup = Setup(
        window, censor, step, on_grid, edges, spread, base_error, background or None, support
    )
    setup = setup._replace(is_uneven=fields.fact("uneven_steps", bool))
    require(0 < fields.number("n") < np.inf)
    evidence = Evidence(source, as_count(fields.number("n")), setup, (low, high))
    values, counts = evidence.places
    unbinned = 1 - (counts.sum() + sum(evidence.censored_counts)) / evidence.n
    if fields.has_data:
        require(values.size > 1 and values[0] < values[-1] and abs(unbinned) < 1e-6)
    else:  # a picture's bins leave out a thin, far tail
        require(isinstance(source, Histogram) and values.size and -1e-6 < unbinned < 1)
    first, last = evidence.extent
    for lowest, highest in (window, censor, support):
        require(lowest <= last and highest >= first)
    require(not step or step > 1e-150 * (last - first))
    require(spread is None or spread.weights.sum() > 0)
    return evidence


def _rows(fields: Fields, name: str, count: int | None) -> list[Floats]:
    rows = fields.array(name, count, None)
    require(np.abs(rows) <= LARGEST_VALUE)
    require(rows[1:] >= 0)
    return list(map(frozen, rows))
