"""Find a result's notes by their codes, so that no test depends on how they are worded."""

from contextlib import contextmanager

import pytest

import pcfmix as pm
from pcfmix.notes import Note


def notes_of(result, *wanted):
    """The notes of a result or of its JSON, in order: all, or those with the `wanted` codes."""
    if isinstance(result, dict):
        notes = [Note(*pair) for pair in zip(result["note_codes"], result["notes"], strict=True)]
    else:
        notes = result.notes
    return [note for note in notes if not wanted or note.code in wanted]


def codes(result):
    return [note.code for note in notes_of(result)]


def note(result, code):
    """The one note with this code."""
    found = notes_of(result, code)
    assert len(found) == 1, f"{len(found)} notes are {code!r}, of {codes(result)}"
    return found[0]


@contextmanager
def warns(code, match=None):
    """Expect a `FitWarning` whose note has this code, and none with another."""
    with pytest.warns(pm.FitWarning, match=match) as caught:
        yield
    assert {one.message.args[0].code for one in caught if one.category is pm.FitWarning} == {code}
