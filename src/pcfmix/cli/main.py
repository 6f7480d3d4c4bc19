"""The `pcfmix` command."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import pcfmix
from pcfmix.cli.console import reporting, say

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pcfmix {pcfmix.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Fit overlapping Gaussian peaks, and say whether the split can be trusted."""


@app.command()
def fit(
    file: Annotated[Path, typer.Argument(help="A CSV (or other text), Parquet or NPY file.")],
    k: Annotated[int, typer.Option("-k", help="The number of components.")],
    column: Annotated[
        list[str] | None,
        typer.Option("--column", "-c", help="The column to fit, if several hold numbers."),
    ] = None,
    sigma: Annotated[str, typer.Option(help="'free', 'shared', or its known value.")] = "free",
    weights: Annotated[str, typer.Option(help="'free' or 'equal'.")] = "free",
    method: Annotated[str, typer.Option(help="'likelihood' or 'moments'.")] = "likelihood",
    confidence: Annotated[
        float | None, typer.Option(help="With 'moments': take a median of blocks, for this level.")
    ] = None,
    sample_weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of each value's frequency.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="The decimal mark, '.' or ',', if the file leaves it open.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Fit one column of values, or a histogram with the columns lower, upper and count."""
    with reporting():
        from pcfmix.files.read import read  # kept out of --help's start-up

        if column and len(column) > 1:
            raise pcfmix.InputError("pcfmix fits one column at a time; give -c once")
        reading = read(file, column[0] if column else None, sample_weight, decimal)
        say(f"Read {reading.description} from {file}.")
        options: dict[str, Any] = {
            "sigma": _word_or_number(sigma),
            "weights": weights,
            "method": method,
            "confidence": confidence,
        }
        result = pcfmix.fit(reading.data, k, sample_weight=reading.sample_weight, **options)
        print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def _word_or_number(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


def main() -> None:
    app(prog_name="pcfmix")
