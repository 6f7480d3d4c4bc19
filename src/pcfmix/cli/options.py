"""The options that several commands share, and their conversion from text."""

from typing import Annotated

import typer

from pcfmix.base.errors import InputError

Column = Annotated[
    list[str] | None,
    typer.Option("--column", "-c", help="The column of values, if several hold numbers."),
]
Sigma = Annotated[str | None, typer.Option(help="'free', 'shared', or its known value.")]
Weights = Annotated[str, typer.Option(help="'free' or 'equal'.")]
Method = Annotated[str, typer.Option(help="'likelihood' or 'moments'.")]
SampleWeight = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column of each value's frequency.")
]
Decimal = Annotated[
    str | None, typer.Option(help="The decimal mark, '.' or ',', if the file leaves it open.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, not text.")]
Means = Annotated[
    str | None, typer.Option(metavar="LIST", help="The mixture's means, such as 0,2.5.")
]
Sigmas = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="Its sigmas: one for all, or one each. Default 1."),
]


def word_or_number(text: str | None) -> str | float | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"{option} must be numbers with commas between, not {text!r}") from None


def k_range(text: str) -> range:
    """'3' or '1-9'."""
    first, dash, last = text.partition("-")
    last = last if dash else first
    if not (first.isdecimal() and last.isdecimal() and len(text) < 12 and int(first) <= int(last)):
        raise InputError(
            f"-k must be a whole number such as 3, or a range such as 1-9, not {text!r}"
        )
    return range(int(first), int(last) + 1)
