"""Read the groups of a joint fit, leave out those that cannot be used, and fit the rest."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from pcfmix._util.errors import InputError
from pcfmix.api.request import Request
from pcfmix.data.conditions import check_plain
from pcfmix.data.groups import Groups
from pcfmix.joint.problem import ReadGroups, check_size, solve
from pcfmix.joint.result import JointFits
from pcfmix.joint.rows import RowGroups, read_rows
from pcfmix.joint.values import ColumnGroups, read_part

Read = TypeVar("Read")

_MOST_VALUES = 200_000_000


def fit_jointly(request: Request, groups: Groups) -> tuple[JointFits, list[str]]:
    """Return the fit, and those of its notes that deserve a warning."""
    _check(request, groups)
    conditions, models, k = request.conditions, request.models, request.k
    read: ReadGroups
    if groups.d == 1:
        parts, reasons = _read_each(groups, partial(read_part, conditions=conditions))
        read = ColumnGroups(parts, conditions, models[-1], k, groups.name)
    else:
        tables, reasons = _read_each(groups, read_rows)
        has_fence = conditions.background is not None
        read = RowGroups(tables, request.options.get("shape"), groups.names, has_fence)
    solution, cautions = solve(read, models, k)
    places = [at for at in range(groups.count) if at not in reasons]
    emptied = [at for at, group in zip(places, read.groups, strict=True) if not group.n]
    reasons |= dict.fromkeys(emptied, "every value was set aside, as an outlier or on a pile-up")
    return JointFits.of(solution, groups.labels, reasons), cautions


def _check(request: Request, groups: Groups) -> None:
    """Refuse what only separate fits can do."""
    model, options = request.models[0], request.options
    if request.k is None and request.ks:
        raise InputError("a joint fit takes one k, or none to have it chosen, and not a range")
    if "method" in options:
        raise InputError("a joint fit needs method 'likelihood'")
    if options.get("criterion", "bic") != "bic":
        raise InputError("a joint fit chooses k by criterion 'bic' only")
    if model.equal_weights or model.weights:
        raise InputError("in a joint fit each group has its own weights, so they must be 'free'")
    if request.conditions.background == "smooth":
        raise InputError("in a joint fit, background must be 'auto', 'flat' or None")
    if groups.d > 1:
        check_plain(request.conditions, "in a joint fit of several columns")
    if groups.values.size > _MOST_VALUES:
        raise InputError(
            f"a joint fit takes at most {_MOST_VALUES:,} values, not {groups.values.size:,}; "
            "groups of one column can be given as sketches"
        )
    check_size(groups.count, request.k or 1, 0)


def _read_each(
    groups: Groups, read: Callable[[Any, dict[str, Any]], Read]
) -> tuple[list[Read], dict[int, str]]:
    """The groups that can be read, and why each of the others cannot."""
    found, reasons = [], {}
    for at in range(groups.count):
        try:
            found.append(read(*groups.part(at)))
        except InputError as error:
            reasons[at] = str(error)
    if not found:
        raise InputError(f"no group can be used: {reasons[0]}")
    return found, reasons
