"""The text of a table's cells, with each value rounded to its error."""

import math

METHODS = {"likelihood": "maximum likelihood", "moments": "the method of moments"}


def with_error(value: float, error: float | None) -> str:
    """Two digits of the error, and the value to the same place. None is an unbounded error."""
    if error == 0:
        return f"{value:.6g}"
    if error is None or error == math.inf:
        return f"{value:.4g} ± inf"
    return _to_the_place_of(error, "{} ± {}", value, error)


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def interval_text(value: float, low: float, high: float) -> str:
    """The limits, to two digits of the distance to the nearer one."""
    finite = [side for side in (value - low, high - value) if 0 < side < math.inf]
    finite = finite or [abs(value) or 1.0]
    nearest = min(side for side in finite if side > 1e-3 * max(finite))
    return _to_the_place_of(nearest, "[{}, {}]", low, high)


def share_text(share: float) -> str:
    return f"{100 * share:.3g}%"


def count_text(count: float, noun: str) -> str:
    """Such as "1,500 values"."""
    number = f"{count:,.0f}" if count == round(count) else f"{count:,.1f}"
    return f"{number} {noun}{'' if count == 1 else 's'}"


def _to_the_place_of(error: float, pattern: str, *numbers: float) -> str:
    """Fill `pattern` with numbers rounded to the second digit of `error`."""
    place = int(f"{error:.1e}".split("e")[1]) - 1
    size = math.floor(math.log10(max([error, *(abs(x) for x in numbers if math.isfinite(x))])))
    if size < -4 or place > 4:
        unit = 10.0**size
        return f"({_to_the_place_of(error / unit, pattern, *(x / unit for x in numbers))})e{size}"
    return pattern.format(*(f"{round(x, -place):z.{max(-place, 0)}f}" for x in numbers))
