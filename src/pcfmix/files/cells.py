"""What one cell of text holds: a number, a missing value, or something else."""

import math
import re
from typing import NamedTuple

from pcfmix._util.errors import InputError
from pcfmix.data.non_detects import MISSING, without_sign

_LONGEST_NUMBER = 400  # chosen by hand, above the 309 digits of the largest float64
_THOUSANDS = r"[1-9]\d{0,2}(?:%s\d{3})+"
_BLANK_MARK = "[ '’\u00a0\u2009\u202f]"
_GROUPED = _THOUSANDS % f"(?:[.,]|{_BLANK_MARK})"
_ANY_NUMBER = rf"[-+−]?(?:(?:(?:{_GROUPED}|\d+)(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|inf|infinity)"
_NUMBER = re.compile(_ANY_NUMBER, re.IGNORECASE)
_EITHER_WAY = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_UNIT = (
    r"(?:[fpnuµμmcdkMG]?(?:m|g|s|[lL]|M|mol|V|A|W|J|N|K|Hz|Pa|Da|eV|pc|bp|a|yr|rad)[23²³]?"
    r"|%|°[CF]?|Å|a\.u\.|ADC|deg|min|sec|h|in|ft|lbs?|mag|ppm|px|days|years)"
)
_UNITS = re.compile(rf"[\[(].*[\])]|{_UNIT}(?: ?[/·*] ?{_UNIT})*")
_QUANTITY = re.compile(rf"[<>~$€£]? ?{_ANY_NUMBER} ?(?:{_UNITS.pattern}|[$€£])?")
# More likely a spoilt value than a name or note: "about 3.6", "#DIV/0!", "?", "n.d.", "<LOD"
_SPOILT = re.compile(
    r"^\W{0,2}\d|\d[.,]\d|^#\S+[!?]$|^[-–—?.*=: ]+$|^n[./]?d\.?$|^[<>≤≥]=? ?[a-z]{2,4}$",
    re.IGNORECASE,
)


def is_number(cell: str) -> bool:
    """Whether it is a number in any notation, or a limit such as <0.5."""
    return len(cell) < _LONGEST_NUMBER and _NUMBER.fullmatch(without_sign(cell)) is not None


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


def is_word(cell: str) -> bool:
    return is_text(cell) and not _SPOILT.search(cell)


def is_unit(cell: str) -> bool:
    return _UNITS.fullmatch(cell) is not None


def is_dashes(cell: str) -> bool:
    """A rule under a name, or the mark for no unit."""
    return cell.startswith(("-", "=", ":")) and not cell.strip("-=:")


def is_quantity(cell: str) -> bool:
    """A number, perhaps with a unit or a bound: "12 mm", "<0.1"."""
    return len(cell) < _LONGEST_NUMBER and _QUANTITY.fullmatch(cell) is not None


class Notation(NamedTuple):
    decimal: str
    grouped: bool  # the other mark is known to part thousands

    def parse(self, cell: str) -> float | None:
        """The number, NaN if it is missing, and None for anything else."""
        other = "," if self.decimal == "." else "."
        if other not in cell and "_" not in cell:  # float() allows 1_000
            try:
                return float(cell.replace(",", "."))
            except ValueError:
                pass
        cell = cell.strip().replace("−", "-")
        if cell.lower() in MISSING:
            return math.nan
        mark = f"(?:[{other}]|{_BLANK_MARK})" if self.grouped else _BLANK_MARK
        if re.match(rf"[-+]?{_THOUSANDS % mark}(?:[{self.decimal}]\d*)?$", cell):
            cell = re.sub(mark, "", cell)
        if other in cell or not is_number(cell):
            return None
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return None


def choose_notation(own: list[str], others: list[str], separator: str) -> Notation:
    """From the numbers of the chosen columns, or of the others if those leave it open."""
    own, others = ([*map(without_sign, cells)] for cells in (own, others))
    marked = [cell for cell in own if "," in cell or "." in cell]
    marks = [mark for mark in map(_decimal_mark, marked) if mark]
    if marks:
        decimal = max(".,", key=marks.count)
        plain = Notation(decimal, False)
        shown = (plain.parse(cell) is None and _decimal_mark(cell) == decimal for cell in marked)
        return Notation(decimal, any(shown))
    elsewhere = set(map(_decimal_mark, others)) - {None}
    if not marked:
        return Notation("," if elsewhere == {","} else ".", False)
    mark = marked[0][-4]
    # "1.133" beside "806" is a thousand, and beside "2" is not.
    leading = max(int(cell.lstrip("+-−")[:-4]) for cell in marked)
    is_beside_hundreds = any(c.isdecimal() and 10 * leading < int(c) < 1000 for c in own)
    is_usual = mark == "." or separator == ";"  # semicolons go with decimal commas
    if elsewhere == {mark} or (is_usual and not elsewhere and not is_beside_hundreds):
        return Notation(mark, False)
    raise InputError(
        f"{marked[0]!r} may have a decimal mark or a thousands separator; "
        "say which is the decimal mark, with --decimal . or --decimal ,"
    )


def _decimal_mark(number: str) -> str | None:
    """The decimal mark that a number proves, if any."""
    marks = re.findall("[.,]", number)
    if not marks or _EITHER_WAY.fullmatch(number):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], "")
