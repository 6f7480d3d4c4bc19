"""Every quantity in the paper, and the exact results to set beside them.

docs/paper.md maps each definition, lemma and theorem to its function.
"""

from pcfmix.theory.bounds import (
    coefficient_error_bound,
    conjectured_samples,
    corollary1_samples,
    corollary2_samples,
    corollary_constant,
    moment_error_bound,
    power_sum_error_bound,
    theorem1_factor,
    theorem1_samples,
    theorem1_threshold,
)
from pcfmix.theory.certificate import certified_radii, certified_samples, influence_kurtosis
from pcfmix.theory.covariances import cramer_rao, moment_covariance, parameter_covariance
from pcfmix.theory.geometry import local_pcf, min_gap, pcf, variance_aware_pcf
from pcfmix.theory.pearson import pearson_solutions
from pcfmix.theory.polynomial import (
    beauzamy_bound,
    beauzamy_radius,
    bombieri_norm,
    mixture_moments,
    moment_coefficients,
    moment_variances,
    parameter_polynomial,
    polynomial_roots,
    power_sum_coefficients,
    power_sums,
)

__all__ = [
    "beauzamy_bound",
    "beauzamy_radius",
    "bombieri_norm",
    "certified_radii",
    "certified_samples",
    "coefficient_error_bound",
    "conjectured_samples",
    "corollary1_samples",
    "corollary2_samples",
    "corollary_constant",
    "cramer_rao",
    "influence_kurtosis",
    "local_pcf",
    "min_gap",
    "mixture_moments",
    "moment_coefficients",
    "moment_covariance",
    "moment_error_bound",
    "moment_variances",
    "parameter_covariance",
    "parameter_polynomial",
    "pcf",
    "pearson_solutions",
    "polynomial_roots",
    "power_sum_coefficients",
    "power_sum_error_bound",
    "power_sums",
    "theorem1_factor",
    "theorem1_samples",
    "theorem1_threshold",
    "variance_aware_pcf",
]
