"""Checked access to what a saved fit holds. Anything amiss raises ValueError or LookupError."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.sketch.sketch import as_count
from pcfmix.model.model import model_options
from pcfmix.results.fit import Fit
from pcfmix.results.notes import OnChoice, OnData, OnRival
from pcfmix.results.stored import Findings

Kind = TypeVar("Kind")
_TOPICS: dict[str, type[str]] = {"": str, "data": OnData, "k": OnChoice, "rival": OnRival}


def common_facts(fit: Fit) -> dict[str, Any]:
    return {
        "method": fit.method,
        "model": model_options(fit.model),
        "converged": bool(fit.converged),
        "k_was_chosen": fit.k_was_chosen,
        **note_facts("remarks", fit.remarks),
        "set_aside": fit.set_aside,
        "names": fit.names or (),
        **(_findings_facts(fit.findings) if fit.findings else {}),
    }


def _findings_facts(findings: Findings) -> dict[str, Any]:
    return {"findings": findings._asdict() | note_facts("notes", findings.notes)}


def note_facts(name: str, notes: Sequence[str]) -> dict[str, Any]:
    topics = {kind: topic for topic, kind in _TOPICS.items()}
    return {name: notes, f"{name}_topics": [topics[type(note)] for note in notes]}


def require(condition: Any) -> None:
    if not np.all(condition):
        raise ValueError("not a sound fit")


class Fields(NamedTuple):
    facts: Mapping[str, Any]  # parsed JSON
    arrays: Mapping[str, NDArray[Any]]

    def fact(self, name: str, kind: type[Kind]) -> Kind:
        value = self.facts[name]
        require(isinstance(value, kind))
        return value

    def texts(self, name: str) -> tuple[str, ...]:
        texts = tuple(self.fact(name, list))
        require([isinstance(text, str) for text in texts])
        return texts

    def notes(self, name: str) -> tuple[str, ...]:
        texts = self.texts(name)
        topics = self.facts.get(f"{name}_topics", [""] * len(texts))
        return tuple(_TOPICS[topic](text) for topic, text in zip(topics, texts, strict=True))

    def array(self, name: str, *shape: int | None) -> Floats:
        """An array of float64 with no NaN. None in `shape` allows any length."""
        array = self.arrays[name]
        require(array.dtype.str[1:] == "f8" and array.ndim == len(shape))
        require([wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)])
        require(~np.isnan(array))
        return frozen(array) if shape else array

    def number(self, name: str) -> float:
        return float(self.array(name))

    def common(self) -> dict[str, Any]:
        """The arguments that every kind of fit takes alike."""
        set_aside = self.fact("set_aside", dict).items()
        return {
            "loglik": self.number("loglik"),
            "converged": self.fact("converged", bool),
            "remarks": self.notes("remarks"),
            "k_was_chosen": self.fact("k_was_chosen", bool),
            "counts_set_aside": tuple((str(why), as_count(float(n))) for why, n in set_aside),
            "findings": None if self.has_data else self._findings(),
        }

    @property
    def has_data(self) -> bool:
        return "findings" not in self.facts

    def unresolved(self, k: int) -> frozenset[int]:
        unresolved = frozenset(self.fact("unresolved", list))
        require(unresolved <= set(range(k)) and all(type(j) is int for j in unresolved))
        return unresolved

    def _findings(self) -> Findings:
        found = Fields(self.fact("findings", dict), {})
        p_value = found.facts["goodness_of_fit"]
        require(p_value is None or 0 <= found.fact("goodness_of_fit", float) <= 1)
        require(found.fact("mode_count", int) >= 0 and 1 <= found.fact("repeats", float) < np.inf)
        numbers = (
            found.fact("icl", float),
            p_value,
            found.facts["mode_count"],
            found.facts["repeats"],
        )
        return Findings(*numbers, found.notes("notes"))
