"""`pcfmix plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pcfmix
from pcfmix.cli import options
from pcfmix.cli.console import reporting
lazy from pcfmix.cli.inputs import fit_arguments, read_files
lazy from pcfmix.cli.outputs import Outputs
lazy from pcfmix.files.table import Choice


def plan(
    context: typer.Context,
    files: Annotated[
        list[Path] | None, typer.Argument(help="Pilot data or sketches, in place of a guess.")
    ] = None,
    means: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="A guess, such as 0,2.5. With a file, as for fit."),
    ] = None,
    known_means: Annotated[
        str | None,
        typer.Option(metavar="WORD|LIST", help="For a guess: 'ladder', or a list such as 0,free."),
    ] = None,
    sigmas: options.Sigmas = None,
    weights: Annotated[
        str | None,
        typer.Option(
            help="'free'; 'equal' if known to be so; or guesses such as 0.3,0.7, to be estimated."
        ),
    ] = None,
    precision: Annotated[float | None, typer.Option(help="The largest error allowed.")] = None,
    n: Annotated[float | None, typer.Option("--n", "-n", help="The number of values.")] = None,
    confidence: Annotated[float, typer.Option(help="How often the goal must be met.")] = 0.95,
    of: Annotated[str, typer.Option(help="'means', or 'all' parameters.")] = "means",
    sigma: Annotated[
        str | None, typer.Option(help="'free', 'shared', its known value, or 'known' for --sigmas.")
    ] = None,
    family: options.Family = None,
    log: options.Log = None,
    own: options.Own = None,
    method: options.Method = None,
    k: Annotated[int | None, typer.Option("-k", help="The pilot's number of components.")] = None,
    column: options.Column = None,
    window: options.Window = None,
    censor: options.Censor = None,
    errors: options.Errors = None,
    background: options.Background = None,
    step: options.Step = None,
    ties: options.Ties = None,
    sample_weight: options.SampleWeight = None,
    counts: options.Counts = None,
    bins: options.Bins = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    plot: options.Plot = None,
    report: options.Report = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Plan a sample size, from a guessed mixture or from pilot data.

    --precision gives the n that it takes, --n the precision to expect, and neither the n that
    resolves every component.
    """
    with reporting():
        model = options.keywords(
            sigma=sigma, method=method, window=window, censor=censor, step=step
        )
        errors = options.take_one_error(errors, model)
        cleaning = options.keywords(background=background, ties=ties)
        choice = Choice(
            columns=column or (),
            weight=sample_weight,
            errors=errors,
            counts=counts,
            bins=bins,
            decimal=decimal,
            header=header,
            sheet=sheet,
        )
        if not (files or own) and means is None:
            raise pcfmix.InputError("give a file of pilot data, or a guess with --means")
        if (
            (sigmas or known_means or own)
            if files
            else (k is not None or cleaning or choice != Choice())
        ):
            raise pcfmix.InputError(
                "--sigmas, --set and --known-means go with a guess; "
                "-k, --background, --ties and the options that name columns go with a file"
            )
        outputs = Outputs(context.meta["typed"], plot, report, force=force)
        outputs.check(files or [])
        source: pcfmix.Fit | pcfmix.Mixture
        if files:
            # The plan takes all of these from the pilot's fit.
            fitting = (
                model
                | cleaning
                | options.keywords(means=means, weights=weights, family=family, log=log)
            )
            model = {"sigma": fitting.pop("sigma")} if fitting.get("sigma") == "known" else {}
            data, extras = fit_arguments(read_files(files, choice, fitting, hold=False))
            source = pcfmix.fit(data, k, **fitting, **extras)
        else:
            is_guess = weights not in (None, "free", "equal")
            model |= options.keywords(
                weights=None if is_guess else weights, means=known_means, family=family
            )
            widths = options.numbers(sigmas, "--sigmas") if sigmas else None
            if isinstance(model.get("sigma"), float | list) and sigmas is None:
                widths, own = (
                    (None, [*(own or ()), f"scales={sigma}"]) if log else (model["sigma"], own)
                )
            shares = options.numbers(weights or "", "--weights") if is_guess else None
            source = options.guessed_mixture(means, widths, shares, family, log, own)
        goal: dict[str, Any] = {"n": n, "of": of}
        outputs.deliver(pcfmix.plan(source, precision, confidence, **goal, **model), as_json)
