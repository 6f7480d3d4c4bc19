"""Splitting values by their labels, against a plain dictionary."""

from collections import defaultdict

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pcfmix as pm
from pcfmix.data import groups as splitting
from pcfmix.data.groups import as_groups

N = 150_000  # several chunks
CODES = np.random.default_rng(0).integers(0, 40, N)
WORDS = np.array([f"well {i}" * (1 + i % 3) for i in range(40)])[CODES]
GAPPY = [None if code == 7 else word for code, word in zip(CODES, WORDS.tolist(), strict=True)]
FORMS = {
    "integers": lambda: CODES - 20,
    "bytes": lambda: CODES.astype(np.int8),
    "booleans": lambda: CODES > 9,
    "strided": lambda: np.repeat(CODES << 50, 2)[::2],
    "swapped": lambda: CODES.astype(">i4"),
    "nearly all distinct": lambda: np.random.default_rng(1).integers(0, 10 * N, N),
    "many objects": lambda: np.random.default_rng(1).integers(0, N, N).astype(object),
    "floats": lambda: np.resize([0.0, -0.0, np.nan, -np.nan, 1.5, np.inf], 40)[CODES],
    "dates": lambda: np.where(CODES == 3, np.datetime64("NaT", "D"), CODES.astype("M8[D]")),
    "text": lambda: WORDS,
    "list": lambda: GAPPY,
    "pandas text": lambda: pd.Series(GAPPY, index=np.arange(N)[::-1], dtype="string"),
    "pandas objects": lambda: pd.Series(GAPPY, dtype=object),
    "pandas categories": lambda: pd.Series(GAPPY, dtype="category"),
    "pandas index": lambda: pd.Index(GAPPY, dtype="string"),
    "pandas array": lambda: pd.Categorical(GAPPY),
    "pandas gaps": lambda: pd.Series(CODES + 2**60, dtype="Int64").mask(CODES == 5),
    "polars text": lambda: pl.Series(GAPPY),
    "polars categories": lambda: pl.Series(GAPPY, dtype=pl.Categorical),
    "polars gaps": lambda: pl.Series([None if code == 5 else 2**60 + int(code) for code in CODES]),
    "polars booleans": lambda: pl.Series(CODES > 9),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_group_has_its_own_rows_in_order(form, monkeypatch):
    monkeypatch.setattr("pcfmix.data.labels._AT_ONCE", 50_000)
    labels, rows = FORMS[form](), defaultdict(list)
    cells = labels.to_list() if isinstance(labels, pl.Series) else np.array(labels, object).tolist()
    for row, label in enumerate(cells):
        if not pd.isna(label):
            rows[label].append(row)
    found = as_groups(np.arange(N), labels, {"errors": -np.arange(N)})
    assert found.labels.tolist() == sorted(rows)
    assert found.values.tolist() == [row for label in sorted(rows) for row in rows[label]]
    assert np.diff(found.bounds).tolist() == [len(rows[label]) for label in sorted(rows)]
    assert (found.extras["errors"] == -found.values).all()
    assert bool(found.notes) == (found.values.size < N)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [([None, None], "no groups"), ([[1], [2]], "must hold labels"), (5, "one label for each")],
)
def test_labels_that_name_nothing_are_refused(labels, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit_many([1.0, 2.0], 1, groups=labels)


def test_too_many_labels_are_refused(monkeypatch):
    monkeypatch.setattr(splitting, "MOST_GROUPS", 39)
    for labels in (CODES, np.arange(N)):
        with pytest.raises(pm.InputError, match="at most 39 groups"):
            pm.fit_many(CODES, 1, groups=labels)
