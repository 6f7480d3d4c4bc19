"""Hand over a command's result. matplotlib is loaded only for `--plot` or `--report`."""

import shlex
import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from pcfmix.base.errors import InputError
from pcfmix.cli.console import say, show, status
from pcfmix.cli.inputs import check_output
from pcfmix.files.read import Reading


class Pictures(NamedTuple):
    """The files that a command was asked for, and the command as it was typed."""

    plot: Path | None
    report: Path | None
    typed: list[str]
    log: bool = False

    def check(self, inputs: list[Path], columns: int = 1) -> None:
        """Refuse a bad name before the work."""
        is_grouped = any(word.partition("=")[0] == "--by" for word in self.typed)
        if self.log and (self.plot is None or columns > 1 or is_grouped):
            raise InputError("--log-counts goes with --plot, for one fit of one column")
        if self.plot is not None:
            from pcfmix.plot.saving import picture_format

            check_output(self.plot, inputs)
            picture_format(self.plot)
        if self.report is not None:
            from pcfmix.plot.page import check_report_name

            check_output(self.report, inputs)
            check_report_name(self.report)

    def deliver(self, result: Any, as_json: bool, reading: Reading | None = None) -> None:
        """Write the files, and print the result even if one of them fails."""
        # Several columns carry their names in the fit itself.
        label = reading.names[0] if reading and len(reading.names) == 1 else None
        try:
            if self.plot is not None:
                self._draw(getattr(result, "best", result), self.plot, label)
            if self.report is not None:
                from pcfmix.plot import report

                status("Writing the report ...")
                report(result, self.report, label=label, command=shlex.join(self.typed))
                say(f"Wrote {self.report}.")
        finally:
            show(result if as_json else _readable(str(result)), as_json)
        if not as_json and sys.stdout.isatty():  # a pipe or a file gets the table alone
            from pcfmix.cli.terminal import show_histogram

            show_histogram(result, label)

    def _draw(self, result: Any, path: Path, label: str | None) -> None:
        from pcfmix.plot import save

        status("Drawing ...")
        options: dict[str, Any] = {"log": self.log, "label": label}
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph .* missing from")
            save(result, path, **{name: value for name, value in options.items() if value})
        say(f"Wrote {path}.")
        if any("Glyph" in str(w.message) for w in caught) and path.suffix.lower() != ".svg":
            say("The font lacks some letters of a name. An .svg picture keeps them.")


def _readable(text: str) -> str:
    """For an output that has no ±. The columns of a table stay in line."""
    has_sign = "±".encode(sys.stdout.encoding or "utf-8", "ignore")
    return text if has_sign else text.replace(" ± ", "+/-").replace("±", "+/-")
