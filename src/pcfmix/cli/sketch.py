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
            _save(reading.data, output, force)
        else:
            _save(pcfmix.sketch(reading.data, reading.sample_weight, **limits), output, force)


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
        _save(sum(map(pcfmix.Sketch.load, files[1:]), pcfmix.Sketch.load(files[0])), output, force)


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


def _save(summary: "pcfmix.Sketch", output: Path, force: bool) -> None:
    summary.save(output, force=force)
    missing = f", leaving out {summary.missing:,} missing" if summary.missing else ""
    missing += f", and counting {summary.outside:,} outside the window" if summary.outside else ""
    say(f"Wrote a sketch of {summary.n:,} values to {output}{missing}.")
