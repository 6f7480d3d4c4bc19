"""The options that several commands share, and their conversion from text."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import pcfmix
from pcfmix._util.errors import InputError


def _text(help: str, metavar: str, *flags: str) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar)


# Which cells of a file are the data
Files = Annotated[
    list[Path],
    typer.Argument(help="Text, Excel, Parquet (or its folder), NPY or sketch; - is stdin."),
]
Column = Annotated[
    list[str] | None,
    _text(
        "The values, by name or number. Repeat it for more dimensions.", "COLUMN", "--column", "-c"
    ),
]
SampleWeight = Annotated[
    str | None, _text("The column of frequencies, or of sampling weights.", "COLUMN")
]
Counts = Annotated[str | None, _text("A histogram's counts; -c then gives its bins.", "COLUMN")]
Bins = Annotated[
    str | None,
    _text("What a histogram's -c holds: 'centres', or 'lower' or 'upper' edges.", "WORD"),
]
Decimal = Annotated[str | None, _text("The decimal mark, if the file leaves it open.", ".|,")]
Header = Annotated[
    bool | None, typer.Option(help="Whether a first row of numbers names the columns.")
]
Sheet = Annotated[str | None, _text("A workbook's sheet, if not the first visible one.", "NAME")]

# The model
Sigma = Annotated[str | None, _text("'free', 'shared', one known value, or one each.", "WORD|LIST")]
Weights = Annotated[str | None, _text("'free', 'equal', or one each.", "WORD|LIST")]
Means = Annotated[
    str | None, _text("'free', 'ladder', or one each, such as 0,free,5.", "WORD|LIST", "--means")
]
Family = Annotated[
    str | None,
    _text("The components' shape: 'gaussian', 't', 'skewed', 'gamma' or 'auto'.", "WORD"),
]
Log = Annotated[bool | None, typer.Option(help="Whether the values' logarithms have that shape.")]
LogColumn = Annotated[
    list[str] | None,
    _text("Among several columns, one to take logs of. Repeat it for more.", "COLUMN"),
]
Shape = Annotated[
    str | None,
    _text(
        "For several columns: 'shrunk', 'full', 'diag', 'spherical', mclust's names, or 'all'.",
        "WORD|LIST",
    ),
]
Method = Annotated[str | None, _text("'likelihood' or 'moments'.", "WORD")]

# How the values were measured
Window = Annotated[
    str | None, _text("Only values inside could be seen. A side may be empty.", "LOW,HIGH")
]
Censor = Annotated[
    str | None, _text("Values at a limit mean 'at or beyond it'. A side may be empty.", "LOW,HIGH")
]
Errors = Annotated[
    str | None,
    _text("Each value's known standard deviation. Several columns take a list.", "COLUMN|NUMBER"),
]
Labels = Annotated[str | None, _text("Each row's known component; empty where unknown.", "COLUMN")]
Background = Annotated[str | None, _text("'auto', 'flat', 'smooth' or 'none'.", "WORD")]
Ties = Annotated[str | None, _text("'auto' fits pile-ups, codes and copies; or 'none'.", "WORD")]
Step = Annotated[
    str | None, _text("The recording step: 'auto', 'none' or its size.", "WORD|NUMBER")
]

# What is made of the result
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw the result, as .png, .svg or .pdf.")
]
LogCounts = Annotated[bool, typer.Option("--log-counts", help="Give --plot's counts a log scale.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a page to hand on, as .html.")
]
Force = Annotated[bool, typer.Option("--force", help="Let an output replace a data file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, not text.")]
Sigmas = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="Its sigmas: one for all, or one each. Default 1."),
]

Own = Annotated[
    list[str] | None,
    _text(
        "A further parameter of the family, such as df=4 or skew=0.5,-0.2.", "NAME=LIST", "--set"
    ),
]


_OPEN = ("", "none", "free")


class Command(TyperCommand):
    """Takes `--window 40 800` as `--window 40,800`, and refuses a repeated option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["typed"] = ["pcfmix", ctx.info_name, *args]  # for a report
        args = list(args)
        for at in reversed(range(len(args) - 2)):
            pair = args[at + 1 : at + 3]
            if args[at] in ("--window", "--censor") and all(map(_is_entry, pair)):
                args[at + 1 : at + 3] = [",".join(pair)]
        for option, times in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
            if times > 1 and not (option.multiple or is_switch):
                names = "/".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"{names} is given {times} times, and takes one value; give it once.")
        return super().parse_args(ctx, args)


def keywords(**given: str | float | None) -> dict[str, Any]:
    """The options that the user gave, as Python takes them."""
    converted: dict[str, Any] = {}
    for name, text in given.items():
        if not isinstance(text, str):
            converted |= {} if text is None else {name: text}
        elif name in ("window", "censor"):
            converted[name] = _limits(text, name)
        elif name in ("means", "sigma", "weights"):
            converted[name] = _word_or_list(text, name)
        elif name == "shape":  # mclust's names are in capitals
            words = [
                word if word == "all" or len(word) != 3 else word.upper()
                for word in text.lower().replace(",", " ").split()
            ]
            converted[name] = words[0] if len(words) == 1 else words
        else:
            word = text.strip().lower()
            converted[name] = None if word == "none" else word_or_number(word)
    return converted


def take_one_error(errors: str | None, model: dict[str, Any]) -> str | None:
    """Put --errors in `model` if it is a number. Otherwise it is a column, and is returned."""
    if isinstance(one := word_or_number(errors), float):
        model["errors"] = one
        return None
    return errors


def _is_entry(text: str) -> bool:
    return text.strip().lower() in _OPEN or isinstance(word_or_number(text), float)


def _entries(parts: list[str]) -> list[float | None]:
    return [None if part.strip().lower() in _OPEN else float(part) for part in parts]


def _limits(text: str, name: str) -> tuple[float | None, ...]:
    parts = re.split(r"\s*[,:]\s*|\s+", text.strip())
    if len(parts) != 2 or not all(map(_is_entry, parts)):
        raise InputError(
            f"--{name} must be LOW,HIGH, such as 40,800, or 40, for no upper limit; not {text!r}"
        )
    return tuple(_entries(parts))


def _word_or_list(text: str, name: str) -> str | float | list[float | None] | None:
    parts = text.split(",") if "," in text else text.split()
    if len(parts) < 2:
        one = word_or_number(text.strip().lower())
        return [one] if isinstance(one, float) and name != "sigma" else one
    if not all(map(_is_entry, parts)):
        raise InputError(f"--{name} must list numbers, with 'free' for unknown ones, not {text!r}")
    return _entries(parts)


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


def guessed_mixture(
    means: str | None,
    sigmas: Any,
    weights: Any,
    family: str | None,
    log: bool | None,
    own: list[str] | None,
) -> pcfmix.Mixture:
    """`sigmas` and `weights` are as `Mixture` takes them."""
    pairs = (text.partition("=") for text in own or ())
    given: dict[str, Any] = {
        name.strip().lower(): numbers(text, "--set") for name, _, text in pairs
    }
    if taken := given.keys() & {"means", "sigmas", "weights", "family", "log", "covariances"}:
        raise InputError(f"--set is for a family's own parameters, and not for {min(taken)}")
    if means is None and "medians" not in given:
        raise InputError("give the guess's means with --means, or --set medians=LIST")
    name = "gaussian" if family is None else family.strip().lower()
    centres = None if means is None else numbers(means, "--means")
    return pcfmix.Mixture(centres, sigmas, weights, family=name, log=bool(log), **given)


def k_range(text: str) -> range:
    """'3' or '1-9'."""
    first, dash, last = text.partition("-")
    last = last if dash else first
    if not (first.isdecimal() and last.isdecimal() and len(text) < 12 and int(first) <= int(last)):
        raise InputError(
            f"-k must be a whole number such as 3, or a range such as 1-9, not {text!r}"
        )
    return range(int(first), int(last) + 1)
