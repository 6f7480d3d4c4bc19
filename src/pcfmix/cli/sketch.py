"""`pcfmix sketch` and `pcfmix merge`."""

from pathlib import Path
from typing import Annotated

import typer

import pcfmix
from pcfmix.cli import options
from pcfmix.cli.console import reporting
lazy from pcfmix.cli.inputs import read_files
lazy from pcfmix.cli.outputs import check_sketch_name, save_sketch
lazy from pcfmix.files.read import check_distinct
lazy from pcfmix.files.table import Choice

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
        check_sketch_name(output, files, force)
        if column and len(column) > 1:
            raise pcfmix.InputError("a sketch holds one column; give -c once")
        choice = Choice(
            columns=column or (), weight=sample_weight, decimal=decimal, header=header, sheet=sheet
        )
        limits = options.keywords(window=window)
        reading = read_files(files, choice, limits, hold=False)
        if isinstance(reading.data, pcfmix.Histogram):
            raise pcfmix.InputError("a histogram is a summary already; give it to fit as it is")
        if isinstance(reading.data, pcfmix.Sketch):
            summary = reading.data
        else:
            summary = pcfmix.sketch(reading.data, reading.sample_weight, **limits)
        save_sketch(summary, output, files, force)


def merge(
    files: Annotated[list[Path], typer.Argument(help="Sketches.")],
    output: Output,
    force: options.Force = False,
) -> None:
    """Add sketches into one."""
    with reporting():
        check_sketch_name(output, files, force)
        check_distinct(files)
        first, *others = files
        total = sum(map(pcfmix.Sketch.load, others), pcfmix.Sketch.load(first))
        save_sketch(total, output, files, force)
