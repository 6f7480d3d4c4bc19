"""`fit_many`: split the data into groups, fit them a block at a time, and stack the results."""

import copy
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from pcfmix._util.arrays import Ints
from pcfmix._util.errors import InputError, warn_of
from pcfmix._util.progress import Watch, run_blocks
from pcfmix.api.fit import fit
from pcfmix.api.options import as_request, for_data
from pcfmix.api.solve import find_fit
from pcfmix.data.annotations import annotated, coded_labels, named_by, without_named
from pcfmix.data.groups import ROW_LIMITS, Groups, as_groups
from pcfmix.data.histogram import Histogram
from pcfmix.data.rows import Rows, array_rows
from pcfmix.data.sketch.sketch import Sketch
from pcfmix.data.sketch.summarise import EXACT_ROWS
from pcfmix.engines import is_distributed
from pcfmix.model.model import Request
from pcfmix.moments.methods import choose_method
from pcfmix.notes import Note, cautions_among
from pcfmix.results.fit import Fit
from pcfmix.results.many_fits import Entries, ManyFits, entries_of, stacked
from pcfmix.univariate.batch import BatchBlock, Seeds, rebuild, task_for
from pcfmix.univariate.solver.batch import Task
lazy from pcfmix.joint.problem import fit_jointly

_BLOCK_GROUPS, _FEWEST_BLOCKS = 128, 64
_OPTIONS = {*inspect.signature(fit).parameters, "criterion"} - {"data", "k"}
_MOST_MEANS = 100_000_000


def fit_many(
    data: Any,
    k: int | Iterable[int] | None = None,
    *,
    groups: Any = None,
    joint: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> ManyFits:
    """Fit a mixture to each of up to 10,000,000 groups, on all cores.

    A group that cannot be fitted is marked not `ok`, with a reason, and harms no other.

    Parameters
    ----------
    data : matrix, frame, list or dict
        A row for each group; or arrays of any lengths, each (n,) or (n, d), or histograms or
        sketches; or, with `groups`, values of shape (n,) or (n, d). NaN is left out.
    k : int or iterable of int, optional
        The number of components, or several to choose from. Left out, BIC chooses for each group,
        and with it the family and scale, as in `fit`.
    groups : array of shape (n,) or str, optional
        A label for each value, or the name of a frame's column of labels.
    joint : bool, default False
        Whether the groups share their means and sigmas, and differ only in weights.
    progress : bool, optional
        Whether to draw a bar on stderr. By default, only at a terminal.
    **options
        Those of `fit`, and `criterion` as for `select`. A `sample_weight`, `labels`, and
        `errors` unless it is one number, are laid out as the data are.

    Returns
    -------
    ManyFits

    Examples
    --------
    >>> import pcfmix as pm
    >>> data = pm.Mixture([0, 6]).sample(900, rng=1).reshape(3, 300)
    >>> pm.fit_many(data, 2).means.shape
    (3, 2)
    """
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"fit_many() got an unexpected keyword argument {min(unknown)!r}")
    if is_distributed(data) or isinstance(data, Histogram | Sketch):
        raise InputError(f"fit_many takes groups that are in memory, not a {type(data).__name__}")
    extras: dict[str, Any] = {
        name: options.pop(name)
        for name in ("sample_weight", "errors")
        if name in options and (name == "sample_weight" or isinstance(options[name], Iterable))
    }
    if isinstance(censor := options.get("censor"), list | tuple) and len(censor) == 2:
        extras |= {
            n: side
            for n, side in zip(ROW_LIMITS, censor, strict=True)
            if isinstance(side, Iterable)
        }
        options["censor"] = [None if isinstance(side, Iterable) else side for side in censor]
    classes: tuple[str, ...] = ()
    if (labels := options.get("labels")) is not None or any(named_by(extras.get("errors"), None)):
        data, extras["errors"], labels = without_named(data, extras.get("errors"), labels)
    if labels is not None:
        options["labels"] = True
        classes, extras["labels"] = _coded(labels, k if isinstance(k, int) else None)
    split = as_groups(data, groups, {n: extra for n, extra in extras.items() if extra is not None})
    options = copy.deepcopy(options) | {"errors": split.extras.get("errors", options.get("errors"))}
    if isinstance(k, Iterable) and not isinstance(k, str):
        request = as_request(ks=k, **options)
        if request.ks and len(request.ks) == 1:
            request = as_request(request.ks[0], **options)
    else:
        request = as_request(k, **options)
    split = replace(split, classes=classes)
    d = split.d if split.d > 1 or request.has_labels else None
    fits: ManyFits
    if joint:
        fits = fit_jointly(for_data(request, d, "in a joint fit"), split)
    else:
        fits = _fit_separately(for_data(request, d), split, progress)
    warn_of(cautions_among(fits.notes), stacklevel=2)
    return _with_what_was_left_out(fits, split)


def _coded(labels: Any, k: int | None) -> tuple[tuple[str, ...], Any]:
    """A label means the same component in every group. The codes are laid out as the labels are."""
    each = list(labels.values() if isinstance(labels, Mapping) else labels)
    if not (each and np.ndim(each[0])):
        return coded_labels(labels, k)
    classes, codes = coded_labels([label for group in each for label in group], k)
    parts = np.split(codes, np.cumsum([len(group) for group in each])[:-1])
    return classes, dict(zip(labels, parts, strict=True)) if isinstance(labels, Mapping) else parts


def _fit_separately(request: Request, split: Groups, progress: bool | None) -> ManyFits:
    if request.method == "moments" and request.k and split.d == 1:
        choose_method(
            request.model, request.k
        )  # which no group could be fitted with, if it refuses
    if (means := split.count * (request.k or 1) * split.d) > _MOST_MEANS:
        raise InputError(
            f"groups × k × columns can be at most {_MOST_MEANS:,}, not {means:,}; "
            "fit the groups in several calls"
        )
    task = None if request.has_labels else task_for(request)
    done = run_blocks(partial(_fit, request, task, split), _blocks(split.bounds), progress)
    entries = [entry for block in done for entry in block.entries]
    reasons = {at: reason for block in done for at, reason in block.reasons.items()}
    seeds = [seed for block in done for seed in block.seeds]
    fits = ManyFits(
        labels=split.labels,
        **stacked(
            entries, reasons, split.count, request.k or 1, split.d if request.model.shape else None
        ),
        build=_Builder.of(request, split, seeds),
        names=split.names,
        k_was_chosen=request.k is None,
    )
    return replace(fits, notes=_cautions(fits, request))


def _with_what_was_left_out(fits: ManyFits, groups: Groups) -> ManyFits:
    lost = fits.set_aside
    notes = [Note("unlabelled", text) for text in groups.notes]
    if count := np.count_nonzero(lost > 0):
        text = (
            f"{count:,} of the groups have ties, outliers or values outside the window, which are "
            f"in no component. In {np.count_nonzero(fits.set_aside_share > 0.5):,} they are over "
            "half. `set_aside` has the counts, and each group's own fit the reasons."
        )
        notes.append(Note("set_aside", text))
    names = fits.names or (groups.name and (groups.name,)) or None
    return replace(fits, names=names, notes=(*notes, *fits.notes))


def _blocks(bounds: Ints) -> list[range]:
    """Runs of groups. They depend on the data alone, and a long group has one to itself."""
    count = bounds.size - 1
    step = min(max(count // _FEWEST_BLOCKS, 1), _BLOCK_GROUPS)
    long = np.flatnonzero(np.diff(bounds) > EXACT_ROWS)
    edges = np.unique(np.concatenate([np.arange(0, count, step), long, long + 1, [count]])).tolist()
    return list(starmap(range, pairwise(edges)))


class _Done(NamedTuple):
    entries: list[Entries]
    seeds: list[Seeds]
    reasons: dict[int, str]


def _fit(request: Request, task: Task | None, groups: Groups, block: range, watch: Watch) -> _Done:
    done, left = _Done([], [], {}), set(block)
    if task:
        for entries, seeds in BatchBlock(request, task, groups, block, watch).fit():
            done.entries.append(entries)
            done.seeds.append(seeds)
            left.difference_update(seeds.at.tolist())
    watch.advance(len(block) - len(left))
    for at in sorted(left):
        try:
            done.entries.append(entries_of(at, _fit_alone(request, groups, at)))
        except InputError as error:
            done.reasons[at] = str(error)
        except (ArithmeticError, ValueError) as error:  # one group must not cost all the others
            done.reasons[at] = f"the solver failed with {type(error).__name__}: {error}"
        watch.advance(1)
    return done


def _fit_alone(request: Request, groups: Groups, at: int) -> Fit:
    """One group's fit, as `fit` or `select` would give it."""
    data, extras = groups.part(at)
    if "errors" in extras:
        request = request._replace(conditions=request.conditions._replace(errors=extras["errors"]))
    if request.model.shape:
        data = data[:, None] if groups.d == 1 else data
        rows: Rows = (table := array_rows(data, extras.get("sample_weight"), groups.names))
        if request.has_labels or request.conditions.errors is not None:
            labels = (groups.classes, extras["labels"]) if request.has_labels else None
            rows = annotated(table, request.conditions.errors, labels)
        return find_fit(request, rows, None)
    return find_fit(request, data, extras.get("sample_weight"))


@dataclass(frozen=True)
class _Builder:
    """Makes a group's `Fit`. Fits are repeatable, so none need be kept."""

    request: Request
    groups: Groups
    seeds: list[Seeds]
    places: Ints  # (groups, 2): which seeds and where among them, or -1

    @classmethod
    def of(cls, request: Request, groups: Groups, seeds: list[Seeds]) -> _Builder:
        places = np.full((groups.count, 2), -1)
        for which, some in enumerate(seeds):
            places[some.at, 0], places[some.at, 1] = which, np.arange(some.at.size)
        return cls(request, groups, seeds, places)

    def __call__(self, at: int) -> Fit:
        which, where = self.places[at].tolist()
        if which < 0:
            return _fit_alone(self.request, self.groups, at)
        return rebuild(self.request, self.groups, self.seeds[which], where)


def _cautions(fits: ManyFits, request: Request) -> tuple[Note, ...]:
    notes = {}
    if count := np.count_nonzero(fits.ok & ~fits.converged):
        notes["not_converged"] = f"{count:,} of the fits did not converge; `converged` says which."
    if request.ks and (count := np.count_nonzero(fits.k == request.ks[-1])):
        notes["k_largest"] = (
            f"{count:,} of the fits have the largest k tried, so a larger may be right."
        )
    return tuple(map(Note, notes, notes.values(), strict=True))
