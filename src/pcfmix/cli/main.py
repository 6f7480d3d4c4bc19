"""The `pcfmix` command."""

from typing import Annotated

import typer

import pcfmix
from pcfmix.cli.fit import fit
from pcfmix.cli.plan import plan
from pcfmix.cli.simulate import simulate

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


for command in (fit, plan, simulate):
    app.command()(command)


def main() -> None:
    app(prog_name="pcfmix")
