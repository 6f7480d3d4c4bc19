"""Starts for rows of which some have labels. A component then keeps its place, so none is moved."""

from functools import partial

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.rows import LABEL, Block
from pcfmix.data.screening.survey import Survey
from pcfmix.multivariate.solver.layout import HEAD, MEAN, WEIGHT, Setting
from pcfmix.multivariate.solver.search import Search

_MOST_ROWS, _STARTS, _BUDGET = 4096, 6, 2e7  # chosen by hand


def labelled_starts(survey: Survey, setting: Setting, k: int) -> list[Floats]:
    """Maxima on some of the rows, best first: from the classes' means, and from unlabelled fits."""
    d, count = setting.model.d, len(survey.rows.classes)
    sums, seen = survey.rows.total(partial(_class_sums, setting, count))
    classes, centres = np.flatnonzero(seen.any(axis=1)), sums / np.maximum(seen, 1e-300)
    few = survey.kept.thinned(_MOST_ROWS) if len(survey.kept.values) > _MOST_ROWS else survey.kept
    extras = few.extras.copy()
    extras[:, LABEL] = np.nan
    blind, search = Search(setting, few._replace(extras=frozen(extras))), Search(setting, few)
    blind.first_starts(k)
    blind.explore(k, blind.spent + _BUDGET)
    starts = [solution.theta for solution in blind.found.get(k, [])]
    fresh = [blind.start(k, number) for number in range(_STARTS if k > classes.size else 1)]
    for theta, is_fresh in [(one, False) for one in starts] + [(one, True) for one in fresh]:
        gaps = (centres[classes, None] - theta[:, MEAN, :d]) ** 2 * (seen[classes, None] > 0)
        order = np.full(k, -1)
        order[classes] = linear_sum_assignment(gaps.sum(axis=2))[1]
        order[order < 0] = np.setdiff1d(np.arange(k), order)
        start = theta[order]
        if is_fresh:
            start[classes, MEAN, :d] = centres[classes]
            start[:, HEAD, WEIGHT] = start[:, HEAD, WEIGHT].mean()
        search.climb(start)
    return [solution.theta for solution in search.found.get(k, [])]


def _class_sums(setting: Setting, count: int, block: Block) -> Floats:
    """For each class and column, the sum of the cells in working units, and their count."""
    sums = np.zeros((2, count, setting.model.d))
    if block.extras.size and (block := block.take(block.extras[:, LABEL] >= 0)).extras.size:
        cells, labels = setting.inward(block.values), block.extras[:, LABEL].astype(np.int64)
        for total, each in zip(sums, (np.nan_to_num(cells), cells == cells), strict=True):
            np.add.at(total, labels, each * block.counts[:, None])
    return sums
