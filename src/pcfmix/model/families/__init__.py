"""The shapes that a component of one column can have."""

from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import Gaussian
from pcfmix.model.families.student import StudentT

FAMILIES: dict[str, type[Family]] = {family.name: family for family in (Gaussian, StudentT)}
