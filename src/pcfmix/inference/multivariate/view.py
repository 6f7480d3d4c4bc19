"""What is shown of a fit of several columns."""

from typing import Any

from pcfmix.inference.display import Table, View
from pcfmix.inference.table import METHODS, p_text, with_error

_MOST_SHOWN = 12  # columns


def fit_view(fit: dict[str, Any]) -> View:
    """Lay out `MultivariateFit.to_dict()`, with a line for each column of each component."""
    k, d, model, errors = fit["k"], fit["d"], fit["model"], fit["stderr"]
    names = fit["columns"] or list(map(str, range(1, d + 1)))
    lines = []
    for j in range(k):
        pcf = fit["variance_aware_pcf"][j]
        before = [str(j + 1), with_error(fit["weights"][j], errors["weights"][j])]
        after = ["out of range" if pcf is None else f"{pcf:.3g}", ("no", "yes")[fit["resolved"][j]]]
        for a, name in enumerate(names[:_MOST_SHOWN]):
            cells = [with_error(fit[f][j][a], errors[f][j][a]) for f in ("means", "sigmas")]
            lines.append([*before, name, *cells, *after])
            before = after = ["", ""]

    count = f"{fit['n']:,}" if isinstance(fit["n"], int) else f"{fit['n']:,.1f}"
    heading = (
        f"{k} component{'s' * (k != 1)} ({fit['modes']} mode{'s' * (fit['modes'] != 1)}) from "
        f"{count} rows of {d} columns, by {METHODS[fit['method']]}: {model['shape']} shape, "
        f"{model['sigma']} sigma, {model['weights']} weights"
    )
    key = "± is one standard error. The PCF is the variance-aware one."
    key += f" Only the first {_MOST_SHOWN} columns are shown." * (d > _MOST_SHOWN)
    summary = f"Log-likelihood {fit['loglik']:.2f}, BIC {fit['bic']:.2f}"
    if fit["goodness_of_fit"] is not None:
        summary += f", goodness of fit {p_text(fit['goodness_of_fit'])}"
    table = Table(["", "weight", "column", "mean", "sigma", "PCF", "resolved"], lines)
    return [heading, table, key, f"{summary}.", *fit["notes"]]
