"""`--plot` and `--report`. matplotlib is loaded only if one of them is given."""

import shlex
import warnings
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from pcfmix.base.errors import InputError
from pcfmix.cli.console import say, status

Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw the result, as .png, .svg or .pdf.")
]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a page to hand on, as .html.")
]
LogCounts = Annotated[bool, typer.Option("--log-counts", help="Give --plot a log scale.")]


class Pictures(NamedTuple):
    """The files that a command was asked for. `arguments` are its own, as they were typed."""

    plot: Path | None
    report: Path | None
    arguments: list[str]
    log: bool = False

    def check(self, inputs: list[Path], columns: int = 1) -> None:
        """Refuse a bad name before the work."""
        from pcfmix.cli.inputs import check_output

        if self.log and (self.plot is None or columns > 1):
            raise InputError("--log-counts goes with --plot, for one column")
        if self.plot is not None:
            from pcfmix.plot.saving import picture_format

            check_output(self.plot, inputs)
            picture_format(self.plot)
        if self.report is not None:
            from pcfmix.plot.page import check_report_name

            check_output(self.report, inputs)
            check_report_name(self.report)

    def write(self, result: Any) -> None:
        if self.plot is not None:
            status("Drawing ...")
            self._draw(getattr(result, "best", result), self.plot)
        if self.report is not None:
            from pcfmix.plot import report

            status("Writing the report ...")
            report(result, self.report, command=shlex.join(["pcfmix", *self.arguments]))
            say(f"Wrote {self.report}.")

    def _draw(self, result: Any, path: Path) -> None:
        from pcfmix.plot import save

        options: dict[str, Any] = {"log": True} if self.log else {}
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph .* missing from")
            save(result, path, **options)
        say(f"Wrote {path}.")
        if any("Glyph" in str(w.message) for w in caught) and path.suffix.lower() != ".svg":
            say("The font lacks some letters of a name. An .svg picture keeps them.")
