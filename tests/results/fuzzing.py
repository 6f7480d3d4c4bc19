"""A seeded fuzzer of the reader of saved fits. Each outcome must be right, or an InputError."""

import io
import json
import re
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

import pcfmix as pm
from tests.data.fuzzing import arrays_in, change_array, change_bytes, change_header, cut, pick
from tests.oracles import mix

VERSION_1 = sorted(Path(__file__).parent.glob("version_1*.fit"))
ODD_FACTS = [None, 7, -1.5, 1e400, "", "flat", True, [], [None], [[1]], [99], {}, {"a": "b"}]


def change_fact(whole, generator):
    arrays, out = arrays_in(whole), io.BytesIO()
    facts = json.loads(arrays["facts"].item())
    holder = pick(
        [facts, facts, facts["model"], facts["set_aside"] or facts, facts.get("findings", facts)],
        generator,
    )
    holder[pick(list(holder), generator)] = pick(ODD_FACTS, generator)
    np.savez(out, **arrays | {"facts": json.dumps(facts)})
    return out.getvalue(), arrays


def originals():
    x, y = mix(60, [1, 1], [0, 6], [1, 1]), np.random.default_rng(1).normal(size=60)
    yield pm.fit(np.append(x, np.nan), 2, window=(-1, None), means="ladder", errors=0.3)
    yield pm.fit(pm.Histogram([-np.inf, -1, 0, 2, 3, 5, 7, 9], [9, 30, 50, 9, 40, 60, 4]), 2)
    yield pm.fit(x, 2, sigma=1.0, method="moments")
    yield pm.fit(np.c_[x, y], 2)
    yield pm.fit(x, 2, family="t")
    yield pm.fit(np.c_[x, y], 2, shape="VEV")
    yield pm.fit_spectrum(x, pm.Mixture([0, 6]).pdf(x) + 0.01 * y, 2)


def fuzz(folder, count, seed):
    """Return how many files of each kind were read and refused."""
    generator, path = np.random.default_rng(seed), folder / "fuzzed.fit"
    wholes, outcomes = [old.read_bytes() for old in VERSION_1], Counter()
    for fit, data in product(originals(), (False, True)):
        fit.save(path, data=data, force=True)
        wholes.append(path.read_bytes())
    damages = [change_bytes, change_bytes, cut, change_header, change_array, change_fact]
    for case in range(count):
        damage, whole = pick(damages, generator), pick(wholes, generator)
        content, arrays = damage(whole, generator)
        path.unlink()  # emptying a file can wait for the disk
        path.write_bytes(content)
        try:
            check(pm.Fit.load(path), arrays, damage in (change_array, change_fact))
        except pm.InputError:
            outcomes[damage.__name__, "refused"] += 1
        except Exception as error:
            error.add_note(f"in case {case}, after {damage.__name__}")
            raise
        else:
            outcomes[damage.__name__, "read"] += 1
    return outcomes


def check(fit, arrays, is_changed):
    """The fit is what the file says. If that is new, it must also be printable."""
    assert (fit.n, fit.loglik) == (arrays["n"], arrays["loglik"])
    if fit.means.ndim == 2:
        assert np.array_equal(fit.means, arrays["means"])
        np.testing.assert_allclose(fit.covariances, arrays["covariances"], rtol=1e-5)
    else:
        np.testing.assert_allclose(fit.mixture.parameters, arrays["parameters"], rtol=1e-12)
        if "baseline" in arrays:
            assert np.array_equal(fit.data.points, arrays["points"])
        elif "points" in arrays:
            assert np.array_equal(fit.data.evidence.source, arrays["points"])
        else:
            assert np.array_equal(fit.data.evidence.source.counts, arrays["counts"])
    if is_changed:
        assert not np.isnan(fit.intervals().means).any() and fit.resolved.size == fit.k
        assert re.search(rf"\b{fit.k} (\S+ )?components", str(fit))
