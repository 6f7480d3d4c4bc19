"""The `pcfmix` command."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

import pcfmix
from pcfmix.cli.console import stop_on_signals
from pcfmix.cli.fit import fit
from pcfmix.cli.options import Command
from pcfmix.cli.plan import plan
from pcfmix.cli.simulate import simulate
from pcfmix.cli.sketch import merge, sketch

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


for command in (fit, plan, sketch, merge, simulate):
    app.command(cls=Command)(command)


def main() -> None:
    # Importing and compiling make millions of objects that last, which are not worth searching.
    gc.set_threshold(200_000)  # chosen by hand
    stop_on_signals()
    # Pictures need no backend, and matplotlib fails on a notebook's if it is not installed here.
    os.environ.pop("MPLBACKEND", None)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals without ±
    try:
        app(prog_name="pcfmix")
    finally:
        gc.freeze()  # or Python searches them all on its way out
