"""`pcfmix fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pcfmix
from pcfmix.cli import by_group, options
from pcfmix.cli.console import reporting, status
lazy from pcfmix.cli.assign import write_assignments
lazy from pcfmix.cli.beside import Beside
lazy from pcfmix.cli.inputs import fit_arguments, read_files
lazy from pcfmix.cli.outputs import Outputs
lazy from pcfmix.files.table import Choice


def fit(
    context: typer.Context,
    files: options.Files,
    k: Annotated[
        str | None,
        typer.Option("-k", help="The number of components, or a range such as 1-9 to choose from."),
    ] = None,
    column: options.Column = None,
    sigma: options.Sigma = None,
    weights: options.Weights = None,
    means: options.Means = None,
    family: options.Family = None,
    log: options.Log = None,
    log_column: options.LogColumn = None,
    shape: options.Shape = None,
    window: options.Window = None,
    censor: options.Censor = None,
    errors: options.Errors = None,
    labels: options.Labels = None,
    background: options.Background = None,
    step: options.Step = None,
    ties: options.Ties = None,
    method: options.Method = None,
    criterion: Annotated[
        str | None, typer.Option(help="To choose k: 'bic' (default), 'icl' or 'test'.")
    ] = None,
    confidence: Annotated[
        float | None, typer.Option(help="With 'moments': take a median of blocks, for this level.")
    ] = None,
    sample_weight: options.SampleWeight = None,
    counts: options.Counts = None,
    bins: options.Bins = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    assign: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each row's component, as .csv or .parquet."),
    ] = None,
    by: by_group.By = None,
    joint: by_group.Joint = False,
    output: by_group.Output = None,
    verdicts: by_group.Verdicts = False,
    plot: options.Plot = None,
    log_counts: options.LogCounts = False,
    report: options.Report = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Fit the values, histograms or sketches in one or more files, pooled.

    Without -k, the number of components is chosen.
    """
    with reporting():
        model = options.keywords(sigma=sigma, weights=weights, means=means, shape=shape)
        model |= options.keywords(window=window, censor=censor, background=background, step=step)
        model |= options.keywords(
            family=family,
            log=log,
            ties=ties,
            method=method,
            criterion=criterion,
            confidence=confidence,
        )
        ks = _ks(k, model)
        errors = options.take_one_error(errors, model)
        beside = Beside.of(column or [], errors, labels, by, log_column or [], model)
        grouping = by_group.Grouping(by, joint, output, verdicts)
        grouping.check(assign)
        if log_counts and (plot is None or len(column or ()) > 1 or by is not None):
            raise pcfmix.InputError("--log-counts goes with --plot, for one fit of one column")
        outputs = Outputs(context.meta["typed"], plot, report, assign or output, log_counts, force)
        outputs.check(files)

        choice = Choice(
            columns=beside.columns,
            weight=sample_weight,
            errors=None if beside.value_count > 1 else errors,
            counts=counts,
            bins=bins,
            decimal=decimal,
            header=header,
            sheet=sheet,
            label=by or labels,
            keep_empty=assign is not None,
        )
        reading = read_files(files, choice, model, assign is not None or confidence is not None)
        model |= beside.taken_from(reading)
        if assign is not None and not reading.rows:
            raise pcfmix.InputError("--assign needs rows of values, not a histogram or sketch")
        if by is not None:
            fits = grouping.fit(reading, ks, model)
            outputs.deliver(
                fits, as_json, reading, lambda path: fits.save(path, verdicts, force=force)
            )
            return
        data, extras = fit_arguments(reading)
        result = _fit_or_select(data, ks, model | extras)

        def write_table(path: Path) -> None:
            best = result if isinstance(result, pcfmix.Fit) else result.best
            write_assignments(path, best, reading, (model | extras).get("errors"), files, force)

        outputs.deliver(result, as_json, reading, write_table)


def _ks(k: str | None, model: dict[str, Any]) -> range | None:
    """The values of k to try. An option with one entry for each component implies it."""
    lengths = [len(entry) for entry in model.values() if isinstance(entry, list)]
    text = str(lengths[0]) if k is None and lengths else k
    ks = None if text is None else options.k_range(text)
    if "criterion" in model and ks and len(ks) == 1:
        raise pcfmix.InputError("--criterion chooses k, so it needs a range in -k, or no -k")
    return ks


def _fit_or_select(
    data: Any, ks: range | None, model: dict[str, Any]
) -> pcfmix.Fit | pcfmix.Selection:
    only_k = ks[0] if ks and len(ks) == 1 else None
    if (
        only_k is not None
        or model.get("method") not in (None, "likelihood")
        or "confidence" in model
    ):
        model.pop("criterion", None)  # with no k, `fit` refuses these methods
        return pcfmix.fit(data, only_k, **model)
    model.pop("method", None)
    status("Choosing k ...")
    return pcfmix.select(data, ks, **model)
