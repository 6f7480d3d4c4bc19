"""The notes that say how one column was recorded, and what became of each part of it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from pcfmix._util.arrays import as_count
from pcfmix.data.conditions import Conditions
from pcfmix.data.evidence import Evidence
from pcfmix.data.gate import OPEN
from pcfmix.data.terms import FEWEST_IN_BACKGROUND, LOW, OWN
from pcfmix.notes import Note, counted, repeats_note, weights_note


def recording_notes(
    unused: Mapping[str, float], given: Evidence, evidence: Evidence, conditions: Conditions
) -> Iterator[Note]:
    if given.squares:
        yield weights_note(evidence.total)
    if count := unused.get("missing"):
        yield Note("missing", f"{counted(count, 'missing value')} left out.")
    if count := unused.get("outside"):
        is_closed = conditions.censor != OPEN and given.setup.censor == OPEN
        text = (
            f"{counted(count, 'value')} outside the window{' or censored' * is_closed}, and left "
            "out. Weights refer to the whole population, inside it or not."
        )
        yield Note("outside", text)
    for side, (word, end) in enumerate(zip(("below", "above"), conditions.censor, strict=True)):
        if count := given.censored_counts[side]:
            text = f"{counted(count, 'value')} censored: taken as {end:g} or {word}."
            yield Note("censored", text)
        limits, counts = given.spans[[1 - side, 2]][:, np.isinf(given.spans[side])]
        if limits.size:
            among = f"one of {limits.size:,} limits ({limits.min():g} to {limits.max():g})"
            limit = f"{limits[0]:g}" if limits.size == 1 else among
            text = f"{counted(counts.sum(), 'value')} censored: taken as {limit} or {word}."
            yield Note("censored", text)
    yield from _found(evidence)


def _found(evidence: Evidence) -> Iterator[Note]:
    setup, terms = evidence.setup, evidence.terms
    if evidence.repeats > 1:
        yield repeats_note(evidence.repeats, "value")
    for pile in terms.piles:
        start = f"{_part(evidence, pile.size)} tied at {pile.value:g}"
        if pile.kind == OWN:
            yield Note("ties", f"{start}. They are a group of their own, in no component.")
        else:
            word = "below" if pile.kind == LOW else "above"
            text = f"{start}. They count among the components, as {pile.limit:.4g} or {word}."
            yield Note("ties", text)
    if setup.step or setup.is_uneven:
        how = f"recorded in steps of {setup.step:.4g}" if setup.step else "rounded in uneven steps"
        yield Note("step", f"The values are {how}, and fitted as intervals.")
    for heap in terms.heaps:
        text = (
            f"About {100 * heap.share:.2g}% of the values were rounded to steps of "
            f"{heap.step:.4g}, and are fitted as intervals that wide."
        )
        yield Note("heaping", text)


def _part(evidence: Evidence, count: float) -> str:
    return counted(count * evidence.repeats, "value", count / evidence.total)


class Accounts(NamedTuple):
    """The counts that a fit gives to its background and to outliers."""

    evidence: Evidence
    background: float
    outliers: float

    @classmethod
    def of(cls, evidence: Evidence, share: float) -> Self:
        """`share` is the background row's. Scatter is outliers, unless it is even and full."""
        count, terms = share * evidence.n, evidence.terms
        if terms.is_scatter and (terms.tails.size or count < FEWEST_IN_BACKGROUND):
            return cls(
                evidence, 0.0, terms.tails.size + round(count * evidence.repeats) / evidence.repeats
            )
        return cls(evidence, count, terms.tails.size)

    @property
    def outlier_notes(self) -> Iterator[Note]:
        evidence, _, outliers = self
        if outliers:
            is_among = outliers > evidence.terms.tails.size + 0.5
            where = "scattered among the peaks and beyond" if is_among else "far from the rest"
            yield Note("outliers", f"{_part(evidence, outliers)} taken for outliers, {where}.")

    @property
    def notes(self) -> Iterator[Note]:
        evidence, background, _ = self
        yield from self.outlier_notes
        if evidence.setup.background and (background or not evidence.terms.is_scatter):
            text = (
                f"The {evidence.setup.background} background accounts for "
                f"{background * evidence.repeats:,.0f} values "
                f"({100 * background / evidence.total:.3g}%). Weights refer to the peaks alone."
            )
            yield Note("background", text)

    def fields(self, unused: Mapping[str, float]) -> dict[str, Any]:
        """Those of a `Fit`."""
        evidence, repeats = self.evidence, self.evidence.repeats
        aside = {"ties": repeats * evidence.terms.tied, "outliers": repeats * self.outliers}
        return {
            "n": as_count(evidence.total * repeats),
            "n_aside": sum(aside.values()),
            "repeats": repeats,
            "background": self.background / evidence.total,
            "counts_set_aside": tuple(
                (why, as_count(n)) for why, n in {**unused, **aside}.items() if n
            ),
        }
