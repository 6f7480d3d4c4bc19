"""Each entry in the table of options that do not combine is refused by name, by the verb itself."""

import numpy as np
import pytest

import pcfmix as pm
from pcfmix.api.options import REFUSED

X = pm.Mixture([0, 7]).sample(200, 0)
ROWS = pm.Mixture([[0, 0], [7, 3]]).sample(200, 0)
GROUPS = np.arange(200) % 2
LISTS = "a ladder, or an entry for each component in means, sigma or weights,"
OPTIONS = {
    "window": {"window": (-9, None)},
    "censor": {"censor": (-9, None)},
    "errors": {"errors": 0.1},
    "step": {"step": 0.1},
    "background 'flat'": {"background": "flat"},
    "background 'smooth'": {"background": "smooth"},
    LISTS: {"means": [0, None]},
    "weights 'equal'": {"weights": "equal"},
    "a list of weights": {"weights": [0.3, 0.7]},
    "a known sigma": {"sigma": 1.0},
    "a sigma other than the shape's": {"sigma": "shared"},
    "a sigma of 0": {"sigma": 0},
    "labels": {"labels": GROUPS},
    "a list of columns for log": {"log": [0]},
    "a lopsided family": {"family": "skewed"},
    "a choice of shapes": {"shape": ["diag", "full"]},
    "a family other than 'gaussian'": {"family": "t"},
    "family 'auto'": {"family": "auto"},
    "log": {"log": True},
    "a shape other than 'spherical'": {"shape": "diag"},
    "a shape that ties the covariances": {"shape": "VEV"},
    "method 'moments'": {"method": "moments"},
    "confidence": {"confidence": 0.9},
    "criterion 'icl'": {"k": None, "criterion": "icl"},
    "criterion 'test'": {"k": None, "criterion": "test"},
    "a choice of k": {"k": None},
    "a range of k": {"k": range(1, 4)},
}


def one(data, k=2, **options):
    return (pm.select if "criterion" in options else pm.fit)(data, k, **options)


def joint(data, k=2, **options):
    return pm.fit_many(data, k, groups=GROUPS, joint=True, **options)


CALLS = {
    "with method 'likelihood'": lambda o: one(X, **o),
    "with method 'moments'": lambda o: one(X, method="moments", **o),
    "with several columns": lambda o: one(
        ROWS, method="moments" if "confidence" in o else "likelihood", **o
    ),
    "with several columns and method 'moments'": lambda o: one(ROWS, method="moments", **o),
    "with a family other than 'gaussian'": lambda o: one(X, family="t", **o),
    "with a shape that settles sigma": lambda o: one(ROWS, shape="VEV", **o),
    "with a choice of shapes": lambda o: one(ROWS, shape=["spherical", "diag"], **o),
    "with errors in several columns": lambda o: one(ROWS, errors=0.1, **o),
    "with labels": lambda o: one(ROWS, labels=GROUPS, **o),
    "with one column": lambda o: one(X, **o),
    "in a joint fit": lambda o: joint(ROWS if "shape" in o else X, **o),
    "in a joint fit of several columns": lambda o: joint(ROWS, **o),
    "with a family with tails of its own": lambda o: one(X, family="t", **o),
    "with family 'auto'": lambda o: one(X, family="auto", **o),
    "with log": lambda o: one(np.exp(X), log=True, **o),
    "for a spectrum": lambda o: pm.fit_spectrum(np.sort(X), X, **{"k": 2} | o),
}


@pytest.mark.parametrize(
    ("circumstance", "option"), [(c, option) for c in REFUSED for option in REFUSED[c]]
)
def test_what_does_not_combine_is_refused(circumstance, option):
    with pytest.raises(pm.InputError) as caught:
        CALLS[circumstance](OPTIONS[option])
    named = f"{option} cannot be used {circumstance}"
    named = named.replace("a family other than 'gaussian'", "family 't'")
    named = named.replace("a family with tails of its own", "family 't'")
    named = named.replace("a shape that ties the covariances", "shape 'VEV'")
    named = named.replace("a shape that settles sigma", "shape 'VEV'")
    named = named.replace("a lopsided family", "family 'skewed'")
    assert named in str(caught.value)
