"""The shapes that a component of one column can have."""

from pcfmix.model.families.family import Family
from pcfmix.model.families.gamma import Gamma
from pcfmix.model.families.gaussian import Gaussian
from pcfmix.model.families.skewed import Skewed
from pcfmix.model.families.student import StudentT

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Gaussian, StudentT, Skewed, Gamma)
}
# Every family on every scale that it has, the simplest first.
EVERY_FAMILY = (
    Gaussian(),
    Gaussian(True),
    Gamma(),
    StudentT(),
    Skewed(),
    StudentT(True),
    Skewed(True),
)
