"""`pcfmix simulate`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np

import pcfmix
from pcfmix.cli import options
from pcfmix.cli.console import reporting, say
lazy from pcfmix._util.atomic import replacing
lazy from pcfmix._util.table_file import as_lines

_CHUNK, _MOST_VALUES = 1 << 18, 10**10  # chosen by hand


def simulate(
    n: Annotated[float, typer.Option("--n", "-n", help="The number of values.")],
    means: Annotated[
        str | None, typer.Option(metavar="LIST", help="The means, such as 0,2.5.")
    ] = None,
    sigmas: options.Sigmas = None,
    weights: Annotated[
        str | None, typer.Option(metavar="LIST", help="Its weights. Equal if left out.")
    ] = None,
    family: options.Family = None,
    log: options.Log = None,
    own: options.Own = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same values.")] = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new CSV file, in place of stdout.")
    ] = None,
    force: options.Force = False,
) -> None:
    """Draw values from a mixture, as CSV with the one column x."""
    with reporting():
        if not (n.is_integer() and 1 <= n <= _MOST_VALUES):
            raise pcfmix.InputError(
                f"--n must be a whole number from 1 to {_MOST_VALUES:.0e}, not {n:g}"
            )
        shares = None if weights in (None, "equal") else options.numbers(weights, "--weights")
        widths = sigmas and options.numbers(sigmas, "--sigmas")
        mixture = options.guessed_mixture(means, widths or None, shares, family, log, own)
        if output is not None and output.suffix.lower() not in (".csv", ".txt", ".tsv"):
            raise pcfmix.InputError(
                f"simulate writes text, so name the file .csv, not {output.name}"
            )
        generator = np.random.default_rng(seed)
        # What it writes is data, so an earlier file of its own is no exception.
        target = output and replacing(output, lambda _: False, force)
        with target or nullcontext(sys.stdout.buffer) as file:
            file.write(b"x\n")
            sizes = (min(_CHUNK, int(n) - start) for start in range(0, int(n), _CHUNK))
            file.writelines(as_lines(mixture.sample(size, generator) for size in sizes))
            file.flush()
        if output is not None:
            say(f"Wrote {int(n):,} simulated values to {output}.")
