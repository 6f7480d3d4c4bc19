"""A seeded fuzzer of the reader of saved fits. Each outcome must be right, or an InputError."""

import io
import json
from collections import Counter

import numpy as np

import pcfmix as pm
from pcfmix.inference.saved import load_fit, save_fit
from tests.data.fuzzing import arrays_in, change_array, change_bytes, change_header, cut, pick
from tests.oracles import mix

ODD_FACTS = [None, 7, -1.5, 1e400, "", "flat", True, [], [None], [[1]], [99], {}, {"a": "b"}]


def change_fact(whole, generator):
    arrays, out = arrays_in(whole), io.BytesIO()
    facts = json.loads(arrays["facts"].item())
    holder = pick([facts, facts, facts["model"], facts["set_aside"]], generator)
    holder[pick(list(holder), generator)] = pick(ODD_FACTS, generator)
    np.savez(out, **arrays | {"facts": json.dumps(facts)})
    return out.getvalue(), arrays


def change_numbers(whole, generator):
    arrays, numbers, out = arrays_in(whole), io.BytesIO(), io.BytesIO()
    facts = arrays.pop("facts")
    np.savez(numbers, **arrays)
    arrays = change_array(numbers.getvalue(), generator)[1]
    np.savez(out, facts=facts, **arrays)
    return out.getvalue(), arrays


def fuzz(folder, count, seed):
    """Return how many files of each kind were read and refused."""
    generator, path = np.random.default_rng(seed), folder / "fuzzed.fit"
    save_fit(
        pm.fit(mix(40, [1, 1], [0, 6], [1, 1]), 2, window=(-1, None), means="ladder", errors=0.3),
        path,
    )
    whole, outcomes = path.read_bytes(), Counter()
    for _ in range(count):
        damage = generator.choice([change_bytes, cut, change_header, change_numbers, change_fact])
        content, arrays = damage(whole, generator)
        path.write_bytes(content)
        try:
            fit = load_fit(path)
        except pm.InputError:
            outcomes[damage.__name__, "refused"] += 1
            continue
        outcomes[damage.__name__, "read"] += 1
        np.testing.assert_allclose(fit.mixture.parameters, arrays["parameters"], rtol=1e-12)
        assert np.array_equal(fit.evidence.source, arrays["points"])
        assert (fit.n, fit.loglik) == (arrays["n"], arrays["loglik"])
        assert not np.isnan(fit.intervals().means).any() and fit.resolved.size == fit.k
    return outcomes
