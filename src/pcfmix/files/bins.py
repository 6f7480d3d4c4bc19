"""Histograms in files: counts beside their bins' edges or centres, or counts by channel."""

import re
from typing import TextIO

import numpy as np

from pcfmix._util.arrays import Floats, whole_steps
from pcfmix._util.errors import InputError
from pcfmix.data.histogram import MOST_BINS, Histogram
from pcfmix.files.table import Choice, Table, counted, quote

_MEANINGS = {"centres": "centres", "lower": "lower edges", "upper": "upper edges"}
CHANNEL_SUFFIXES = (".spe", ".mca")
CHANNEL_MARKS = (b"$SPEC_ID:", b"<<PMCA SPECTRUM>>")

# ORTEC's section opens with its first and last channel. Amptek's starts at channel 0.
_SECTION = re.compile(
    r"^(?:\$DATA:\s+(?P<first>\d{1,9})\s+(?P<last>\d{1,9})|<<DATA>>)(?P<counts>\s[\d\s]*)(?P<end>\$|<<|\Z)?",
    re.MULTILINE | re.IGNORECASE | re.ASCII,
)
_MOST_CHARACTERS = 12 * MOST_BINS  # chosen by hand: ten digits and a line end for each channel


def bin_columns(table: Table, choice: Choice) -> list[int] | None:
    """The positions of any columns of the bins and of the counts, if it is a histogram."""
    if choice.counts is not None:
        counts = table.find(choice.counts)
        named = [at for name in ("lower", "upper") for at in table.matches(name)]
        bins = [table.find(name) for name in choice.columns] or named
        if len(bins) > 2 or counts in bins:
            raise InputError("with --counts, -c names one other column, or the two of the edges")
        if not bins and table.numeric == [counts]:
            return [counts]
        return [*(bins or [table.only_numeric([counts])]), counts]
    if choice.bins is not None:
        raise InputError("--bins describes a histogram, so name its counts with --counts")
    if not choice.names() and table.matches("count"):
        for names in (("lower", "upper"), ("lower",), ("upper",), ("centre",), ("center",)):
            if all(map(table.matches, names)):
                return [table.find(name) for name in (*names, "count")]
    return None


def read_histogram(table: Table, at: list[int], meaning: str | None) -> tuple[Histogram, str]:
    """The histogram, and a description of it. Bins may come in any order."""
    if meaning not in (None, *_MEANINGS):
        raise InputError(f"--bins must be 'centres', 'lower' or 'upper', not {meaning!r}")
    parts, rows = [np.empty((len(at), 0))], 0
    for chunk in table.chunks(at, None):
        if any(map(np.iscomplexobj, chunk.columns)):
            raise InputError(
                "a histogram cannot hold a limit such as <0.5; give an open bin the edge inf"
            )
        parts.append(np.array(chunk.columns, dtype=np.float64))
        if (rows := rows + parts[-1].shape[1]) > MOST_BINS:
            raise InputError(f"there are more than the limit of {MOST_BINS:,} bins")
    cells = np.hstack(parts)
    if len(at) == 1:
        histogram = _by_channel(cells[0])
        return histogram, f"{describe_channels(histogram)}, numbered from 0,"
    *places, counts = cells[:, np.argsort(cells[0])]
    # One more edge than counts, as NumPy gives them.
    is_edges = len(at) == 2 and rows > 1 and bool(np.isnan(counts[-1])) and meaning != "upper"
    counts = counts[:-1] if is_edges else counts
    if rows < 2 or np.isnan(places).any() or np.isnan(counts).any():
        raise InputError(
            "a histogram needs two or more bins, with no empty cell; "
            "write open ends as -Inf and Inf"
        )
    names = [quote(table.names[position]) for position in at]
    if len(at) == 3:
        histogram, read_as = _from_both_edges(places[0], places[1], counts), "edges"
    elif is_edges:
        histogram, read_as = Histogram(places[0], counts), "edges"
    else:
        meaning = meaning or _implied(table.names[at[0]].lower(), places[0])
        histogram, read_as = _from_one_column(places[0], counts, meaning), _MEANINGS[meaning]
    return histogram, (
        f"{counted(histogram.n, 'value')} in {counted(histogram.counts.size, 'bin')}, with "
        f"{read_as} in {' and '.join(names[:-1])} and counts in {names[-1]},"
    )


def _implied(name: str, places: Floats) -> str:
    if name in ("lower", "upper"):
        return name
    return "upper" if places[-1] == np.inf else "lower" if places[0] == -np.inf else "centres"


def _from_one_column(places: Floats, counts: Floats, meaning: str) -> Histogram:
    """The edge that is not given is open if the other end is, and else one bin further on."""
    if (repeated := places[1:][places[1:] == places[:-1]]).size:
        raise InputError(f"two bins are at {repeated[0]:g}; for frequencies, use --sample-weight")
    if np.isinf(places[{"upper": [0], "lower": [-1], "centres": [0, -1]}[meaning]]).any():
        raise InputError(f"with that infinite end, these are not the bins' {_MEANINGS[meaning]}")
    gaps = np.diff(places)
    if meaning == "upper":
        first = -np.inf if places[-1] == np.inf else places[0] - gaps[0]
        return Histogram(np.append(first, places), counts)
    if meaning == "lower":
        last = np.inf if places[0] == -np.inf else places[-1] + gaps[-1]
        return Histogram(np.append(places, last), counts)
    # The tolerances, here and in `_steps`, were chosen by hand.
    steps = _steps(gaps)
    if (
        steps is None
        and places[0] > 0
        and (by_ratio := _steps(logs := np.diff(np.log(places)))) is not None
    ):
        factors = np.exp(logs / by_ratio / 2)  # the bins are of one width on a log scale
        return _from_both_edges(
            places / np.append(factors[0], factors),
            places * np.append(factors, factors[-1]),
            counts,
        )
    if steps is None and np.abs(np.diff(np.log(gaps))).max() > np.log(2.1):
        raise InputError("the centres are too uneven to imply edges; give lower and upper edges")
    halves = gaps / (1 if steps is None else steps) / 2
    lower = places - np.append(halves[0], halves)
    return _from_both_edges(lower, places + np.append(halves, halves[-1]), counts)


def _steps(gaps: Floats) -> Floats | None:
    """Bins of one width, with the empty ones left out, are a whole number of steps apart."""
    found = whole_steps(gaps, 0.05)
    return None if found is None else found[1]


def _from_both_edges(lower: Floats, upper: Floats, counts: Floats) -> Histogram:
    """A gap between two bins is a bin with nothing in it."""
    with np.errstate(invalid="ignore"):
        gaps, widths = lower[1:] - upper[:-1], np.abs(upper - lower)
    slack = 1e-6 * np.minimum(widths[1:], widths[:-1])  # for rounding error; chosen by hand
    if (gaps < -slack).any():
        at = int((gaps < -slack).argmax())
        raise InputError(
            f"bins overlap: one ends at {upper[at]:g}, and the next starts at {lower[at + 1]:g}"
        )
    after = np.flatnonzero(gaps > slack) + 1
    if after.size == gaps.size > 1 and gaps.max() < widths.min():
        raise InputError(
            f"no bin meets the next ({upper[0]:g}, then {lower[1]:g}); "
            "give the true boundaries, so that each upper is the next lower"
        )
    edges = np.insert(np.append(lower, upper[-1]), after, upper[after - 1])
    return Histogram(edges, np.insert(counts, after, 0.0))


def read_channels(text: TextIO, choice: Choice) -> Histogram:
    """A multichannel analyser's .Spe or .mca file."""
    if choice.names() or choice.bins:
        raise InputError("it holds counts by channel, and has no columns to choose from")
    sections = list(_SECTION.finditer(content := text.read(_MOST_CHARACTERS)))
    if len(sections) != 1 or sections[0]["end"] is None or len(content) == _MOST_CHARACTERS:
        raise InputError(
            "it seems to hold counts by channel, but not as one $DATA: or <<DATA>> section of "
            "whole numbers; pass --counts with the number of their column, or export it as CSV"
        )
    [section] = sections
    counts, first = np.array(section["counts"].split(), float), int(section["first"] or 0)
    is_whole = (
        counts.size == int(section["last"]) + 1 - first if section["last"] else section["end"]
    )
    if not is_whole:
        raise InputError("it is cut short, or has more counts than channels")
    return _by_channel(counts, first)


def _by_channel(counts: Floats, first: int = 0) -> Histogram:
    """Each channel is a bin of width 1, centred on its number."""
    return Histogram(first - 0.5 + np.arange(counts.size + 1), counts)


def describe_channels(histogram: Histogram) -> str:
    return f"{counted(histogram.n, 'count')} in {counted(histogram.counts.size, 'channel')}"
