"""The result of fitting many groups."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pcfmix._util.arrays import Bools, Floats, Immutable, Ints, frozen, strict
from pcfmix._util.errors import InputError
from pcfmix._util.table_file import check_table_name, write_table
from pcfmix.model.families import EVERY_FAMILY
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.notes import Note, notes_as_json
from pcfmix.results.display import Displayed, Table, View, share_text, with_error
from pcfmix.results.estimates import ByName
from pcfmix.results.fit import Fit

_FIELDS = ("weights", "means", "sigmas")
_TOTALS = ("n", "loglik", "bic", "converged", "background", "family", "log")
_LEFT_OUT = ("set_aside", "set_aside_share")
_OWN = ("scale", "df", "tail", "skew")  # shown only if all the groups have them
_STAND_INS = {"medians": "means", "scales": "sigmas"}  # in a family that does not list them
_GROUPS_SHOWN, _REASONS_SHOWN, _MOST_COLUMNS = 12, 5, 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ManyFits(Immutable, Displayed):
    """The result of `fit_many`: a fit for each group, stacked. Print it for an overview.

    ``fits[i]`` builds the full `Fit` at a position, and ``fits.group(label)`` that of a label.
    For that a batch holds a copy of the data, and so does its pickle. `save` writes none.

    Attributes
    ----------
    weights, means, sigmas, medians : ndarray of shape (groups, largest k)
        Padded with NaN, and with a last axis for several columns. `stderr` has the same.
    k, n, loglik, bic, converged, background, set_aside, family, log : ndarray of shape (groups,)
    labels, shape : ndarray of shape (groups,)
    ok : ndarray of bool
        Whether each group has a fit. If not, its k is 0, and its entry in `reasons` says why.

    Examples
    --------
    >>> import pcfmix as pm
    >>> fits = pm.fit_many({"a": pm.Mixture([0, 6]).sample(300, rng=1), "b": [1.0]}, 2)
    >>> fits.ok.tolist(), fits.group("a").k
    ([True, False], 2)
    """

    labels: NDArray[Any]
    reasons: tuple[str, ...]  # "" where ok
    k: Ints
    weights: Floats
    means: Floats
    sigmas: Floats
    stderr: ByName
    common: Mapping[str, Floats]  # further estimates of each component, which are attributes too
    n: Floats
    loglik: Floats
    bic: Floats
    converged: Bools
    background: Floats  # its share of n
    family: NDArray[Any]  # "" where there is no fit
    log: Bools
    shape: NDArray[Any]  # "" for one column
    build: Callable[[int], Fit]  # from a position; it can be pickled
    set_aside: Floats  # rows that have a value, and are in no component or background
    set_aside_share: Floats  # of all the rows that have a value
    names: tuple[str, ...] | None = None  # of the columns
    k_was_chosen: bool = False
    notes: tuple[Note, ...] = ()

    def __post_init__(self) -> None:
        self.__setstate__({**vars(self), "medians": self.means, **self.common})

    @cached_property
    def ok(self) -> Bools:
        return frozen(self.k > 0, np.bool_)

    def __len__(self) -> int:
        return self.k.size

    def __getitem__(self, key: Any) -> Fit:
        """An integer is always a position. Anything else is a label."""
        if not isinstance(key, Integral) or isinstance(key, bool):
            return self.group(key)
        if not -len(self) <= int(key) < len(self):
            raise IndexError(f"there is no position {key}; for a label, use .group({key})")
        at = int(key) % len(self)
        if not self.k[at]:
            raise InputError(f"group {self._keys[at]!r} has no fit: {self.reasons[at]}")
        return self.build(at)

    def __iter__(self) -> Iterator[Fit | None]:
        """Each group's `Fit`, or None if it has none."""
        return (self.build(at) if k else None for at, k in enumerate(self.k.tolist()))

    def group(self, label: Any) -> Fit:
        """The `Fit` of the group with this label."""
        if isinstance(label, slice | list | np.ndarray):
            raise TypeError("fits are taken one at a time; index the arrays, such as .means")
        if (at := self._positions[label]) < 0:
            raise InputError(f"several groups are labelled {label!r}; take them by position")
        return self[at]

    @cached_property
    def _keys(self) -> list[Any]:
        return list(self.labels) if self.labels.dtype.kind in "Mm" else self.labels.tolist()

    @cached_property
    def _positions(self) -> dict[Any, int]:
        uses = Counter(self._keys)
        return {label: at if uses[label] == 1 else -1 for at, label in enumerate(self._keys)}

    def table(self, verdicts: bool = False) -> dict[str, NDArray[Any]]:
        """Columns with a row for each component, and one for each group that has no fit.

        `verdicts` adds `resolved`, `verdict`, `peaks` and `notes`, which take far longer than fits.
        """
        at, j = np.nonzero(np.arange(self.weights.shape[1]) < np.maximum(self.k, 1)[:, None])
        columns = {
            "group": self.labels[at],
            "ok": self.ok[at],
            "reason": np.array(self.reasons, dtype=object)[at],
            **{name: getattr(self, name)[at] for name in ("k", *_TOTALS, *_LEFT_OUT)},
            **({"shape": self.shape[at]} if self._has_shapes else {}),
            "component": (j + 1) * self.ok[at],
        }
        for name, values, errors in self._estimates():
            columns |= {name: values[at, j], f"{name}_stderr": errors[at, j]}
        if verdicts:
            resolved, notes = np.zeros(self.weights.shape, bool), np.full(len(self), "", object)
            grades, peaks = np.full(self.weights.shape, "", object), np.zeros(len(self), int)
            for i, fit in enumerate(self):
                if fit is not None:
                    resolved[i, : fit.k], notes[i] = fit.resolved, " ".join(fit.notes)
                    grades[i, : fit.k], peaks[i] = (
                        fit.verdicts,
                        fit.found_peaks.count if fit.found_peaks else 0,
                    )
            columns |= {"resolved": resolved[at, j], "verdict": grades[at, j]}
            columns |= {"peaks": peaks[at], "notes": notes[at]}
        return columns

    @property
    def _has_shapes(self) -> bool:
        return any(self.shape)

    @property
    def _values(self) -> dict[str, Floats]:
        return {**{name: getattr(self, name) for name in _FIELDS}, **self.common}

    def _estimates(self) -> Iterator[tuple[str, Floats, Floats]]:
        for part, values in self._values.items():
            errors = getattr(self.stderr, part)
            if values.ndim == 2:
                yield part.removesuffix("s"), values, errors
                continue
            d = values.shape[2]
            names = self.names if self.names and len(set(self.names)) == d else range(1, d + 1)
            for axis, name in enumerate(names):
                yield f"{part[:-1]}_{name}", values[..., axis], errors[..., axis]

    def to_pandas(self, verdicts: bool = False) -> Any:
        """`table` as a pandas DataFrame."""
        return import_module("pandas").DataFrame(self.table(verdicts))

    def save(
        self, path: str | PathLike[str], verdicts: bool = False, *, force: bool = False
    ) -> None:
        """Write `table` as .csv, .tsv or .parquet. Only with `force` is a data file replaced."""
        check_table_name(path, force)
        write_table(path, self.table(verdicts), force)

    def to_dict(self, verdicts: bool = False) -> dict[str, Any]:
        """Strict JSON data. `groups` has an entry for each, with the keys of `Fit.to_dict()`
        that are at hand, or with all of them if `verdicts` are asked for.
        """
        groups = []
        for at, (label, k) in enumerate(zip(self._keys, self.k.tolist(), strict=True)):
            entry = {"group": _as_json(label), "ok": k > 0, "reason": self.reasons[at], "k": k}
            entry |= {
                name: _as_json(getattr(self, name).item(at)) for name in (*_TOTALS, *_LEFT_OUT)
            }
            values, errors = (
                {part: strict(holder[part][at, :k].tolist()) for part in self._values}
                for holder in (self._values, vars(self.stderr))
            )
            entry |= (
                values | {"stderr": errors} | ({"shape": self.shape[at]} if self.shape[at] else {})
            )
            groups.append(entry | self.build(at).to_dict() if verdicts and k else entry)
        names = {"names": list(self.names)} if self.names else {}
        return {"groups": groups, **names, **notes_as_json(self.notes)}

    def view(self) -> View:
        ks = Counter(self.k[self.ok].tolist())
        spread = ", ".join(f"k = {k} in {ks[k]:,}" for k in sorted(ks))
        heading = f"{ks.total():,} of {len(self):,} groups fitted"
        if ks:
            heading += f". Chosen: {spread}" if self.k_was_chosen else f", with k = {max(ks)}"
        titles = self._titles()
        if is_varied := any(title != GAUSSIAN.title for title in titles.values()):
            tally = Counter(titles.values()).most_common()
            heading += f". Families: {', '.join(f'{title} in {count:,}' for title, count in tally)}"
        if shapes := Counter(filter(None, self.shape)).most_common():
            heading += f". Shapes: {', '.join(f'{shape} in {count:,}' for shape, count in shapes)}"
        is_one = len(set(titles.values())) == 1
        estimates = [each for each in self._estimates() if is_one or each[0] not in _OWN]
        if self.means.ndim > 2 and self.means.shape[2] > _MOST_COLUMNS:
            heading += f". The means of the first {_MOST_COLUMNS} columns are shown"
            estimates = estimates[: 1 + _MOST_COLUMNS]
        shares, rows = self._shares(), []
        for at in np.flatnonzero(self.ok)[:_GROUPS_SHOWN].tolist():
            for j in range(self.k[at]):
                first = ["", ""] if j else [str(self._keys[at]), f"{self.n[at]:,.10g}"]
                first += ["" if j else titles[at]] * is_varied
                cells = (
                    with_error(values[at, j], errors[at, j]) for _, values, errors in estimates
                )
                last = ("" if j else share_text(share[at]) for share in shares.values())
                rows.append([*first, *cells, *last])
        view: list[str | Table] = [f"{heading}."]
        if rows:
            view.append(
                Table(
                    [
                        "group",
                        "n",
                        *["family"] * is_varied,
                        *(name for name, _, _ in estimates),
                        *shares,
                    ],
                    rows,
                )
            )
            view.append(table_key(ks.total() - _GROUPS_SHOWN))
        if count := np.count_nonzero(self.background > 0):
            most = share_text(np.nanmax(self.background))
            view.append(
                f"{count:,} of the groups had a background, with up to {most} of the values used. "
                "Weights refer to the peaks alone."
            )
        return [*view, *self._failures(), *self.notes]

    def _titles(self) -> dict[int, str]:
        """The family of each group that has a fit."""
        used = np.flatnonzero(self.ok).tolist()
        titles = {(family.name, family.log): family.title for family in EVERY_FAMILY}
        kinds = zip(self.family[used].tolist(), self.log[used].tolist(), strict=True)
        return dict(zip(used, map(titles.__getitem__, kinds), strict=True))

    def _shares(self) -> dict[str, Floats]:
        """The shares that are in no component, under their headings, if any group has one."""
        shares = {"background": self.background, "set aside": self.set_aside_share}
        return {heading: share for heading, share in shares.items() if (share > 0).any()}

    def _failures(self) -> list[str]:
        """The commonest reasons, each with its first group."""
        common = Counter(filter(None, self.reasons)).most_common(_REASONS_SHOWN)
        lines = []
        for reason, count in common:
            others = f" and {count - 1:,} more" if count > 1 else ""
            lines.append(f"No fit for {self._keys[self.reasons.index(reason)]}{others}: {reason}.")
        if rest := np.count_nonzero(~self.ok) - sum(count for _, count in common):
            lines.append(f"{rest:,} more have no fit, for other reasons.")
        return lines


def table_key(hidden: int) -> str:
    key = "± is one standard error."
    return f"{hidden:,} more are not shown. {key}" if hidden > 0 else key


def _as_json(label: Any) -> Any:
    if isinstance(label, int | float):
        return strict(label)
    return None if label is None else str(label)


class Entries(NamedTuple):
    """The numbers of some groups that have the same k, by name. A first axis follows `at`."""

    at: Ints
    values: Mapping[str, Floats]
    errors: Mapping[str, Floats]
    totals: Mapping[str, ArrayLike]


def entries_of(at: int, fit: Fit) -> Entries:
    names = (*_FIELDS, *fit.model.derived)
    values, errors = (
        {name: getattr(holder, name)[None] for name in names} for holder in (fit, fit.stderr)
    )
    return Entries(
        np.array([at]),
        values,
        errors,
        {name: getattr(fit, name) for name in _TOTALS}
        | {"shape": fit.shape or ""}
        | left_out(fit.n - fit.n_aside, fit.counts_set_aside),
    )


def left_out(used: float, counts: Iterable[tuple[str, float]]) -> dict[str, float]:
    """A group's totals of the rows that have a value, but are not among those `used`."""
    count = sum(n for why, n in counts if why != "missing")
    return dict(zip(_LEFT_OUT, (count, count / (used + count)), strict=True))


def stacked(
    entries: Sequence[Entries], reasons: Mapping[int, str], count: int, least_k: int, d: int | None
) -> dict[str, Any]:
    """The fields of a `ManyFits` from `reasons` to `background`, for `count` groups.

    `d` is None for plain values.
    """
    most = max([least_k, *(entry.values["weights"].shape[1] for entry in entries)])
    names = dict.fromkeys([*_FIELDS, *(name for entry in entries for name in entry.values)])
    wide = dict.fromkeys(("means", "sigmas", *_STAND_INS), (d,) if d else ())
    values, errors = (
        {name: np.full((count, most, *wide.get(name, ())), np.nan) for name in names}
        for _ in range(2)
    )
    totals: dict[str, NDArray[Any]] = {name: np.full(count, np.nan) for name in _TOTALS}
    totals |= {name: np.full(count, np.nan) for name in _LEFT_OUT}
    totals |= {"converged": np.zeros(count, np.bool_), "k": np.zeros(count, np.int64)}
    totals |= {"family": np.full(count, "", dtype=object), "log": np.zeros(count, np.bool_)}
    totals["shape"] = np.full(count, "", dtype=object)
    for entry in entries:
        totals["k"][entry.at] = k = entry.values["weights"].shape[1]
        for name in values:
            own = name if name in entry.values else _STAND_INS.get(name)
            if own:
                values[name][entry.at, :k] = entry.values[own]
                errors[name][entry.at, :k] = entry.errors[own]
        for name, total in {**dict.fromkeys(_LEFT_OUT, 0.0), **entry.totals}.items():
            totals[name][entry.at] = total
    return totals | {
        "reasons": tuple(reasons.get(at, "") for at in range(count)),
        "stderr": ByName({**errors, "spacing": None}),
        **{name: values.pop(name) for name in _FIELDS},
        "common": {name: frozen(part) for name, part in values.items()},
    }
