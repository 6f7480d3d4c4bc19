"""A replacement for `sklearn.mixture.GaussianMixture`: change the import, and nothing else."""

from pcfmix.sklearn.gaussian_mixture import GaussianMixture

__all__ = ["GaussianMixture"]
