"""Counts by channel, as a multichannel analyser saves them in a .Spe or .mca file."""

import re
from typing import TextIO

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.histogram import MOST_BINS, Histogram
from pcfmix.files.table import Choice

SUFFIXES = (".spe", ".mca")
FIRST_LINES = (b"$SPEC_ID:", b"<<PMCA SPECTRUM>>")

# ORTEC's section opens with its first and last channel. Amptek's starts at channel 0.
_SECTION = re.compile(
    r"^(?:\$DATA:\s+(?P<first>\d{1,9})\s+(?P<last>\d{1,9})|<<DATA>>)(?P<counts>\s[\d\s]*)(?P<end>\$|<<|\Z)?",
    re.MULTILINE | re.IGNORECASE | re.ASCII,
)
_MOST_CHARACTERS = 12 * MOST_BINS


def read_channels(text: TextIO, choice: Choice) -> Histogram:
    """Each channel is a bin of width 1, centred on its number."""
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
    return by_channel(counts, first)


def by_channel(counts: np.ndarray, first: int = 0) -> Histogram:
    return Histogram(first - 0.5 + np.arange(counts.size + 1), counts)
