"""Find how a table was recorded: sampling weights, copies, codes and limits."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.copies import repetition
from pcfmix.data.evidence import Setup
from pcfmix.data.gate import Column
from pcfmix.data.points import Points, take, tally
from pcfmix.data.recording import Recording
from pcfmix.data.rows import ArrayRows, Block, Rows
from pcfmix.data.screening.columns import identifier_notes, redundant_columns, with_logged_lattices
from pcfmix.data.screening.fences import far_codes
from pcfmix.data.screening.heaps import find_heaps
from pcfmix.data.screening.lattice import find_lattice, logged_steps
from pcfmix.data.screening.piles import FEWEST_TIED, Suspect, pile_places, suspects
from pcfmix.data.screening.steps import FAR
from pcfmix.data.screening.survey import Survey, named_columns, take_survey
from pcfmix.data.sketch.weighing import are_sampling_weights, column_repeats
from pcfmix.data.terms import HIGH, LOW, ORDINARY, OWN, Pile
from pcfmix.notes import Note, counted, repeats_note, weights_note

# These are chosen by hand.
_SQUARES_KEPT = 2048  # rows of each block
_FEWEST_DISTINCT = 12  # in a column that has more than its codes or categories
_MOST_CENSORED_COLUMNS = 64  # of the table: a censored row costs d² for each component
_FINE_HEAPS = 0.2  # standard deviations: closer heaps do no harm
_ADJOINING = 0.6  # standard deviations
_BY_CHANCE = 0.002  # the share of rows that rounding alone would make equal to another

Judge = Callable[[Floats], Iterable[Pile]]  # says what the pile-ups in one column are


class Screening:
    """A table with what was found in it, from which surveys with any fence can be taken."""

    def __init__(
        self, rows: Rows, conditions: Conditions, judge: Judge, needed: int = 0, drops: bool = False
    ) -> None:
        """If it `drops` columns, those are the redundant ones."""
        self._conditions, self._drops = conditions, drops and conditions.errors is None
        self._rows, self._needed, self._reach = rows, needed, FAR if conditions.background else None
        self.recording, self._repeats = Recording.none(rows.d), 1.0
        self._squares: Block | None = None
        self._remarks: list[Note] = []
        if rows.limits is not None:
            if (rows.limits[0] >= rows.limits[1]).any():
                raise InputError(
                    "with several columns, each low limit must lie below every high one"
                )
            self.recording = self.recording._replace(limits=rows.limits)
        self._first, before = self._plain(self._reach, self.recording), self.recording
        if self._first.kept.weights.size:
            self._weigh()
        if conditions.step is None:
            self._find_heaps()
        if conditions.finds_ties:
            self._find_cells(judge)
            if self._squares is None and (repeats := _repeats(self._first)) > 1:
                self.recording, self._repeats = self.recording._replace(scale=1 / repeats), repeats
                self._remarks.append(repeats_note(repeats, "row"))
        if self.recording is not before or rows.limits is not None:
            self._remarks += self._cell_notes()
            self._first = self._plain(self._reach, self.recording)
        self._remarks += identifier_notes(self._first)

    def survey(self, logged: tuple[int, ...] = (), reach: float | None = FAR) -> Survey:
        """With some columns on a log scale, and a fence at `reach` robust sigmas, if any."""
        reach, notes = self._reach and reach, list(self._remarks)
        recording = self._with_logs(logged, notes) if logged else self.recording
        is_first = reach == self._reach and not logged
        found = self._first if is_first else self._plain(reach, recording)
        if self._drops and (redundant := redundant_columns(found)):
            used, redundancy, more = redundant
            found = replace(
                self._plain(reach, recording._replace(used=used)), redundancy=redundancy
            )
            notes += more
        if self._conditions.step is None:
            found = with_logged_lattices(found)
        stretch = found.rows.total(partial(_log_stretch, found.recording)) if logged else 0.0
        squares = self._squares and found.recording._replace(scale=1.0).apply(self._squares)
        return replace(
            found, repeats=self._repeats, squares=squares, remarks=tuple(notes), log_stretch=stretch
        )

    def _plain(self, reach: float | None, recording: Recording) -> Survey:
        return replace(
            take_survey(recording.of(self._rows), reach, self._needed), recording=recording
        )

    def _with_logs(self, logged: tuple[int, ...], notes: list[Note]) -> Recording:
        """Zeros are non-detects: below the least value, or for counts below a half."""
        first, limits = self._first, self.recording.limits.copy()
        is_logged = np.isin(range(first.rows.d), logged)
        least, least_positive = np.min(first.rows.total(_least_values), axis=0)
        if (is_wrong := is_logged & ((least < 0) | (least_positive == np.inf))).any():
            raise InputError(
                f"log needs positive values, and there are others in "
                f"{named_columns(first, is_wrong)}; give log a list of the other columns"
            )
        if (has_zeros := is_logged & (least == 0)).any():
            floors = least_positive * np.where(first.steps > 0.99 * least_positive, 0.5, 1 - 1e-9)
            limits[0, has_zeros] = floors[has_zeros]
            text = f"Zeros in {named_columns(first, has_zeros)} are taken as too low to measure."
            notes.append(Note("censored", text))
        if len(logged) < first.rows.d:
            notes.append(
                Note("log_columns", f"The log scale is for {named_columns(first, is_logged)}.")
            )
        return self.recording._replace(limits=limits, logged=logged)

    def _find_heaps(self) -> None:
        """Rounding every value of a heaped column as its heaps were leaves one even lattice."""
        first, heaps = self._first, self.recording.heaps.copy()
        for a in np.flatnonzero(
            np.ptp(first.census.ranges, axis=0) > _FEWEST_DISTINCT * first.steps
        ):
            column = first.pilot.values[:, a]
            points = tally(column[column == column])
            found = find_heaps(points) if points.values.size < 0.9 * column.size else ()
            if (
                found
                and found[-1].step > _FINE_HEAPS * first.units[a]
                and _is_tempting(first, points)
            ):
                heaps[:, a] = step, _ = found[-1][:2]
                text = (
                    f"Values in column {first.name(int(a))} are heaped on steps of {step:.4g}, so "
                    "all are rounded to those."
                )
                self._remarks.append(Note("heaping", text))
        if heaps.any():
            self.recording = self.recording._replace(heaps=heaps)
            self._first = self._plain(self._reach, self.recording._replace(scale=1.0))

    def _weigh(self) -> None:
        """Scale sampling weights to Kish's effective size."""
        if self._rows.total(_has_sampling_weights):
            values, squares = map(np.concatenate, zip(*self._rows.total(_by_squares), strict=True))
            census, self._squares = (
                self._first.census,
                Block(frozen(values), frozen(squares)).parted(self._rows.d),
            )
            n = census.n + census.outside + census.empty
            self.recording = self.recording._replace(scale=n / float(squares.sum()))
            self._remarks.append(weights_note(n * self.recording.scale))

    def _find_cells(self, judge: Judge) -> None:
        """A pile-up that is a group of its own, in its column, is a code."""
        survey, limits = self._first, self.recording.limits.copy()
        codes = far_codes(survey.fence, survey.centres, survey.census.strays)
        ordered = np.sort(survey.pilot.values.T, axis=1)
        codes = [(a, code) for a, code in codes if not _is_logged_count(ordered[a], code)]
        reach = int(FEWEST_TIED) - 1
        for a in np.flatnonzero((ordered[:, reach:] == ordered[:, :-reach]).any(axis=1)).tolist():
            points = tally(ordered[a, ordered[a] == ordered[a]])
            if points.values.size < _FEWEST_DISTINCT or np.isfinite(limits[:, a]).any():
                continue
            lattice = find_lattice(points)
            if not (found := pile_places(points, lattice)).size:
                continue
            # One within the lattice may be a narrow peak, in some component if not in the column.
            each = [one for one in suspects(points, found, lattice, Setup()) if not one.is_joined]
            piles = [_evident(one, points) for one in each]
            if None in piles:
                judged = {pile.value: pile for pile in judge(ordered[a])}
                firsts = (one.readings[0] for one in each)
                piles = [judged.get(pile.value, pile) for pile in firsts]
            for pile in (_as_limit(pile, points) for pile in piles if pile):
                if pile.kind == OWN:
                    codes.append((a, pile.value))
                elif pile.kind != ORDINARY and survey.rows.d <= _MOST_CENSORED_COLUMNS:
                    end, inner = (1, min) if pile.kind == HIGH else (0, max)
                    limits[end, a] = inner(limits[end, a], pile.limit)
        if codes or (limits != self.recording.limits).any():
            self.recording = self.recording._replace(codes=tuple(sorted(set(codes))), limits=limits)

    def _cell_notes(self) -> list[Note]:
        recording, name = self.recording, self._first.name
        limits = [(a, side) for side, a in np.argwhere(np.isfinite(recording.limits)).tolist()]
        if not (recording.codes or limits):
            return []
        counts = (
            self._rows.total(partial(_count_cells, recording)) * recording.scale * self._repeats
        )
        notes, each = [], iter(counts.tolist())
        for a, code in recording.codes:
            text = (
                f"{counted(next(each), 'cell')} tied at {code:g} in column {name(a)}, and taken "
                "for a code. Such a cell is missing, and the rest of its row is used."
            )
            notes.append(Note("code", text))
        for a, side in limits:
            limit = f"{recording.limits[side, a]:.4g} or {('below', 'above')[side]}"
            text = f"{counted(next(each), 'cell')} censored in column {name(a)}: taken as {limit}."
            notes.append(Note("censored", text))
        return notes


def _evident(suspect: Suspect, points: Points) -> Pile | None:
    """What a pile-up is, if that takes no fit: at an end that the values run up to, a limit."""
    first, *others = suspect.readings
    if not others:
        return first
    limits = [pile for pile in suspect.readings if pile.kind in (LOW, HIGH)]
    is_limit = len(limits) == 1 and _as_limit(Pile(first.value, OWN), points).kind != OWN
    return limits[0] if is_limit and len(others) == 1 else None


def _as_limit(pile: Pile, points: Points) -> Pile:
    """A group that the other values run up to, like true zeros, says more than a missing cell."""
    values, counts, _ = take(points, ~pile.holds(points.values))
    if pile.kind != OWN or values[0] < pile.value < values[-1]:
        return pile
    spread = np.sqrt(np.cov(values, aweights=counts, ddof=0))
    is_near = np.abs(values - pile.value).min() < _ADJOINING * spread
    return (
        Pile(pile.value, LOW if pile.value < values[0] else HIGH, pile.value) if is_near else pile
    )


def _is_logged_count(column: Floats, value: float) -> bool:
    """Low counts lie far apart on a log scale, and are no codes for that."""
    for base, step, origin in logged_steps(tally(column[column == column])):
        place = (base ** min(value, 100.0) - origin) / step
        return bool(
            value < np.nanmax(column)
            and place + origin / step > 0.5
            and abs(place - round(place)) < 0.05
        )
    return False


def _is_tempting(survey: Survey, points: Points) -> bool:
    """Whether the largest heap could pay for a component of its own."""
    counts, n = points.weights, survey.census.n
    excess = (counts[1:-1] - (counts[:-2] + counts[2:]) / 2).max() * n / counts.sum()
    return bool(excess > (survey.rows.d + 1) * np.log(n) / 2)


def _least_values(block: Block) -> tuple[Floats]:
    """The least of each column, and the least that is positive."""
    values = np.where(block.counts[:, None] > 0, block.values, np.nan)
    return (np.fmin.reduce([values, np.where(values > 0, values, np.inf)], axis=1, initial=np.inf),)


def _log_stretch(recording: Recording, block: Block) -> float:
    return float(block.counts @ recording.log_stretches(block.values))


def _has_sampling_weights(block: Block) -> int:
    return int(are_sampling_weights(block.weights))


def _by_squares(block: Block) -> tuple[tuple[Floats, Floats], ...]:
    """Some rows, whose weights stand for the squares of all the rows' weights."""
    squares = block.counts**2
    if not squares.any():
        return ()
    few = block.weighted(squares).thinned(_SQUARES_KEPT)
    return ((few.cells, few.counts * (squares.sum() / few.counts.sum())),)


def _count_cells(recording: Recording, block: Block) -> Floats:
    values, (low, high) = recording.without_codes(block.values), recording.limits
    marks = [block.values[:, a] == code for a, code in recording.codes]
    marks += [values[:, a] <= low[a] for a in np.flatnonzero(np.isfinite(low))]
    marks += [values[:, a] >= high[a] for a in np.flatnonzero(np.isfinite(high))]
    return np.array(marks) @ block.counts


def _repeats(survey: Survey) -> float:
    """How many times a typical row occurs with no rounding to explain it."""
    kept, rows = survey.kept, survey.rows
    if not survey.is_whole:
        smooth = np.flatnonzero(survey.steps == 0)[:3].tolist()
        if not (isinstance(rows, ArrayRows) and smooth):
            return 1.0
        least = np.inf
        for a in smooth:  # a column may repeat by itself, as a subject's does in each of its rows
            if least > 1:
                values = rows.parts[0][:, a] if len(rows.parts) == 1 else rows.parts[a][:, 0]
                least = min(
                    least,
                    column_repeats(
                        Column(
                            np.ma.filled(values, 0) if hasattr(values, "mask") else values,
                            rows.weights,
                        )
                    ),
                )
        return least
    if not kept.weights.size:
        return 1.0
    # Equal rows are copies if some column is too fine for chance to make them, or all together are.
    ordered, size = np.sort(kept.values.T, axis=1), len(kept.values)
    chances = [tally(column[column == column]).weights for column in ordered]
    finest = int(np.argmax([each.size for each in chances]))
    is_there = ~np.isnan(kept.values[:, finest])
    own = tally(kept.values[is_there, finest], kept.weights[is_there])
    chance = size * np.prod([(each @ (each - 1) + 1) / size**2 for each in chances])
    if repetition(own.values, own.weights) == 1 and not (chance < _BY_CHANCE and rows.d > 2):
        return 1.0
    # Places at random leave only the counts to be judged.
    return repetition(frozen(np.sort(np.random.default_rng(0).random(size))), kept.weights)
