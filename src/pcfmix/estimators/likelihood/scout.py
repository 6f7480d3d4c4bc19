"""A quick look at every number of components, to tell which deserve a search."""

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.observations import Observations
from pcfmix.data.rules import Rules
from pcfmix.estimators.likelihood import search
from pcfmix.estimators.likelihood.bank import build_bank
from pcfmix.estimators.likelihood.clusters import cluster_start, find_clusters, new_cluster_table
from pcfmix.estimators.likelihood.starts import new_root_room, single_start
from pcfmix.estimators.likelihood.work import new_work


def scout(data: Observations, rules: Rules, k: int) -> Floats:
    """Rough log-likelihoods with 1 to k components, from growing once and pruning once.

    Overlapping peaks of one width gain little until the last is in place, so k-means gives a
    start at each size too.
    """
    maxima, bank = search.new_maxima(k), build_bank(data)
    room = maxima, search.new_queue(k), new_work(k + 1)
    start, table = np.empty((k, 3)), new_cluster_table(k, data.values.size)
    search.forget(maxima)
    basis = single_start(data, rules, new_root_room(), start)
    search.climb_from(start[:1], data, rules, *room)
    clustered = min(k, data.values.size - 1)
    find_clusters(data, basis, clustered, table)
    for size in range(2, k + 1):
        search.climb_move(data, rules, size - 1, search.GROW, bank, *room)
        if size <= clustered:
            cluster_start(data, rules, basis, table, start[:size])
            search.climb_from(start[:size], data, rules, *room, is_hasty=True)
    for size in range(k, 2, -1):
        search.climb_move(data, rules, size, search.PRUNE, bank, *room)
    return maxima.logliks[1 : k + 1]
