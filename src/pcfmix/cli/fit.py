"""`pcfmix fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pcfmix
from pcfmix.cli import options
from pcfmix.cli.console import reporting, say, show


def fit(
    file: Annotated[Path, typer.Argument(help="A CSV (or other text), Parquet or NPY file.")],
    k: Annotated[
        str | None,
        typer.Option("-k", help="The number of components, or a range such as 1-9 to choose from."),
    ] = None,
    column: options.Column = None,
    sigma: options.Sigma = None,
    weights: options.Weights = "free",
    method: options.Method = "likelihood",
    criterion: Annotated[
        str | None, typer.Option(help="To choose k: 'bic' (default), 'icl' or 'test'.")
    ] = None,
    confidence: Annotated[
        float | None, typer.Option(help="With 'moments': take a median of blocks, for this level.")
    ] = None,
    sample_weight: options.SampleWeight = None,
    decimal: options.Decimal = None,
    as_json: options.Json = False,
) -> None:
    """Fit one column of values, or a histogram with the columns lower, upper and count.

    Without -k, the number of components is chosen.
    """
    with reporting():
        ks = None if k is None else options.k_range(k)
        data, model = read_data(file, column, sample_weight, decimal)
        model |= {"sigma": options.word_or_number(sigma), "weights": weights}
        only_k = ks[0] if ks and len(ks) == 1 else None
        if only_k is not None or method != "likelihood" or confidence is not None:
            if criterion:
                raise pcfmix.InputError(
                    "--criterion chooses k, so it needs a range in -k, or no -k"
                )
            how: dict[str, Any] = {"method": method, "confidence": confidence}
            show(pcfmix.fit(data, only_k, **how, **model), as_json)
        else:
            model["criterion"] = criterion or "bic"
            show(pcfmix.select(data, ks, **model), as_json)


def read_data(
    file: Path, column: list[str] | None, sample_weight: str | None, decimal: str | None
) -> tuple[Any, dict[str, Any]]:
    """Read a file and say what was read. Returns the data, and options that go with them."""
    from pcfmix.files.read import read  # kept out of --help's start-up

    if column and len(column) > 1:
        raise pcfmix.InputError("pcfmix fits one column at a time; give -c once")
    reading = read(file, column[0] if column else None, sample_weight, decimal)
    say(f"Read {reading.description} from {file}.")
    return reading.data, {"sample_weight": reading.sample_weight}
