"""`pcfmix sketch` and `pcfmix merge`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import pcfmix
from pcfmix.cli import options
from pcfmix.cli.console import reporting, say

_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz", ".npy", ".parquet", ".pq", ".xlsx", ".xls")

Output = Annotated[Path, typer.Option("--output", "-o", help="The sketch, such as all.sketch.")]


def sketch(
    files: options.Files,
    output: Output,
    column: options.Column = None,
    window: options.Window = None,
    sample_weight: options.SampleWeight = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    force: options.Force = False,
) -> None:
    """Summarise one column of any length in a small file, which fit and plan accept.

    A sketch holds the values themselves, or up to 16,384 points that stand for them.
    """
    with reporting():
        # These import NumPy, so they are kept out of --help's start-up.
        from pcfmix.cli.inputs import read_files
        from pcfmix.files.table import Choice

        _check_name(output, files, force)
        if column and len(column) > 1:
            raise pcfmix.InputError("a sketch holds one column; give -c once")
        choice = Choice(column or (), sample_weight, decimal=decimal, header=header, sheet=sheet)
        limits = options.keywords(window=window)
        reading = read_files(files, choice, limits, hold=False)
        if isinstance(reading.data, pcfmix.Histogram):
            raise pcfmix.InputError("a histogram is a summary already; give it to fit as it is")
        if isinstance(reading.data, pcfmix.Sketch):
            summary = reading.data
        else:
            summary = pcfmix.sketch(reading.data, reading.sample_weight, **limits)
        _save(summary, output, files, force)


def merge(
    files: Annotated[list[Path], typer.Argument(help="Sketches.")],
    output: Output,
    force: options.Force = False,
) -> None:
    """Add sketches into one."""
    with reporting():
        from pcfmix.files.read import check_distinct

        _check_name(output, files, force)
        check_distinct(files)
        first, *others = files
        _save(sum(map(pcfmix.Sketch.load, others), pcfmix.Sketch.load(first)), output, files, force)


def _check_name(output: Path, files: list[Path], force: bool) -> None:
    from pcfmix._util.archive import is_archive
    from pcfmix._util.atomic import target_of
    from pcfmix.cli.outputs import check_outputs

    check_outputs([output], files)
    if output.suffix.lower() in _DATA_SUFFIXES and not force:
        raise pcfmix.InputError(
            f"{output} is named like a data file; end the name in .sketch, or pass --force"
        )
    target_of(output, partial(is_archive, "sketch"), force)


def _save(summary: "pcfmix.Sketch", output: Path, files: list[Path], force: bool) -> None:
    from pcfmix._util.archive import is_archive
    from pcfmix._util.atomic import target_of

    # Among sketches, one at `output` may be an input that the shell put there: -o day*.sketch
    if any(path.is_file() and is_archive("sketch", path) for path in files):
        target_of(output, partial(_holds, summary), force)
    summary.save(output, force=force)
    message = f"Wrote a sketch of {summary.n:,} values to {output}"
    if summary.missing:
        message += f", leaving out {summary.missing:,} missing"
    if summary.outside:
        message += f", and counting {summary.outside:,} outside the window"
    say(f"{message}.")


def _holds(summary: "pcfmix.Sketch", path: Path) -> bool:
    """Whether the file holds just this sketch, as it does after the same command."""
    import numpy as np

    try:
        earlier = pcfmix.Sketch.load(path)
    except pcfmix.InputError:
        return False
    fields = "points", "window", "missing", "outside"
    return all(np.array_equal(getattr(earlier, f), getattr(summary, f)) for f in fields)
