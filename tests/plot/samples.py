"""Seeded data, and ways to read a picture back."""

import numpy as np

import pcfmix as pm
from pcfmix.plot.canvas import detached_axes

TRUTH = pm.Mixture([0, 4], [1, 0.8], [0.6, 0.4])
HOSTILE = r"""</title><script>document.title='x'</script><img src=x> $\frac{$ & "q" """ + "\x1b[2J"


def values(n=3000):
    return TRUTH.sample(n, rng=0)


def rows(d, n=600):
    means = np.zeros((2, d))
    means[1, [0, -1]] = 6, 5
    return pm.Mixture(means, covariances=0.5 + 0.5 * np.eye(d)).sample(n, rng=0)


def blank():
    return detached_axes((6, 4))


def line(ax, name):
    """The x and y of the first line with this label or id."""
    found = next(each for each in ax.lines if name in (each.get_label(), each.get_gid()))
    return np.asarray(found.get_xydata()).T


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]
