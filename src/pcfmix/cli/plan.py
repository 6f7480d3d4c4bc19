"""`pcfmix plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pcfmix
from pcfmix.cli import options
from pcfmix.cli.console import reporting, show
from pcfmix.cli.fit import read_data


def plan(
    file: Annotated[Path | None, typer.Argument(help="Pilot data, in place of --means.")] = None,
    means: options.Means = None,
    sigmas: options.Sigmas = None,
    weights: Annotated[
        str,
        typer.Option(
            help="'free'; 'equal' if known to be so; or guesses such as 0.3,0.7, to be estimated."
        ),
    ] = "free",
    precision: Annotated[float | None, typer.Option(help="The largest error allowed.")] = None,
    n: Annotated[float | None, typer.Option("--n", "-n", help="The number of values.")] = None,
    confidence: Annotated[float, typer.Option(help="How often the goal must be met.")] = 0.95,
    of: Annotated[str, typer.Option(help="'means', or 'all' parameters.")] = "means",
    sigma: Annotated[
        str | None, typer.Option(help="'free', 'shared', its known value, or 'known' for --sigmas.")
    ] = None,
    method: options.Method = "likelihood",
    k: Annotated[int | None, typer.Option("-k", help="The pilot's number of components.")] = None,
    column: options.Column = None,
    sample_weight: options.SampleWeight = None,
    decimal: options.Decimal = None,
    as_json: options.Json = False,
) -> None:
    """Plan a sample size, from a guessed mixture or from pilot data.

    --precision gives the n that it takes, --n the precision to expect, and neither the n that
    resolves every component.
    """
    with reporting():
        if (file is None) == (means is None):
            raise pcfmix.InputError("give a file of pilot data or --means, but not both")
        if sigmas if file else k is not None or column or sample_weight or decimal:
            raise pcfmix.InputError(
                "--sigmas goes with --means; -k, -c, --sample-weight and --decimal go with a file"
            )
        is_guess = weights not in ("free", "equal")
        model: dict[str, Any] = {
            "sigma": options.word_or_number(sigma),
            "weights": "free" if is_guess and file is None else weights,
            "method": method,
        }
        source: pcfmix.Fit | pcfmix.Mixture
        if file is not None:
            data, extras = read_data(file, column, sample_weight, decimal)
            source = pcfmix.fit(data, k, **model, **extras)
        else:
            known = isinstance(model["sigma"], float) and sigmas is None
            source = pcfmix.Mixture(
                options.numbers(means or "", "--means"),
                model["sigma"] if known else options.numbers(sigmas or "1", "--sigmas"),
                options.numbers(weights, "--weights") if is_guess else None,
            )
        goal: dict[str, Any] = {"n": n, "of": of}
        show(pcfmix.plan(source, precision, confidence, **goal, **model), as_json)
