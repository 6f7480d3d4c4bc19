"""Checked access to what a saved fit holds. Anything amiss raises ValueError or LookupError."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.arrays import Floats, frozen
from pcfmix.notes import Note, notes_as_json


def require(condition: Any) -> None:
    if not np.all(condition):
        raise ValueError("not a sound fit")


class Saved(NamedTuple):
    facts: Mapping[str, Any]  # parsed JSON
    arrays: Mapping[str, NDArray[Any]]

    def fact[Kind](self, name: str, kind: type[Kind]) -> Kind:
        value = self.facts[name]
        require(isinstance(value, kind))
        return value

    def texts(self, name: str) -> tuple[str, ...]:
        texts = tuple(self.fact(name, list))
        require([isinstance(text, str) for text in texts])
        return texts

    def notes(self, name: str) -> tuple[Note, ...]:
        pairs = zip(self.texts(f"{name}_codes"), self.texts(name), strict=True)
        return tuple(Note(code, text) for code, text in pairs)

    def array(self, name: str, *shape: int | None) -> Floats:
        """An array of float64 with no NaN. None in `shape` allows any length."""
        array = self.arrays[name]
        require(array.dtype.str[1:] == "f8" and array.ndim == len(shape))
        require([wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)])
        require(~np.isnan(array))
        return frozen(array) if shape else array

    def number(self, name: str) -> float:
        return float(self.array(name))

    @property
    def has_data(self) -> bool:
        return "findings" not in self.facts


def note_facts(name: str, notes: Sequence[Note]) -> dict[str, object]:
    return notes_as_json(notes, name, f"{name}_codes")
