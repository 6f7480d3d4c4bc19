"""Slow, obvious versions in plain NumPy and SciPy. They share no code with pcfmix."""

import numpy as np
from scipy import optimize, special, stats


def mix(n, weights, means, sigmas, seed=0):
    generator = np.random.default_rng(seed)
    labels = generator.choice(len(means), size=n, p=np.divide(weights, np.sum(weights)))
    return generator.normal(np.take(means, labels), np.take(sigmas, labels))


def log_terms(x, weights, means, sigmas):
    z = (x - np.c_[means]) / np.c_[sigmas]
    return np.c_[np.log(weights) - np.log(sigmas)] - z**2 / 2 - np.log(2 * np.pi) / 2


def loglik(x, weights, means, sigmas):
    pieces = np.array_split(x, len(x) // 50_000 + 1)
    terms = (log_terms(piece, weights, means, sigmas) for piece in pieces)
    return sum(special.logsumexp(term, axis=0).sum() for term in terms)


def binned_loglik(edges, counts, weights, means, sigmas):
    masses = np.diff(stats.norm.cdf(np.c_[edges], means, sigmas) @ weights)
    return special.xlogy(counts, masses).sum()


def climb_from(x, weights, means, sigmas):
    """The weights, means and sigmas at the maximum nearest a start, by BFGS on raw values."""
    weights, means, sigmas = np.broadcast_arrays(weights, means, sigmas)
    # In these units every unknown has an error of about one.
    errors = 1 / np.sqrt(len(x) * weights)

    def unpack(vector):
        a, b, c = vector.reshape(3, -1) * errors
        return special.softmax(np.log(weights) + a), means + b * sigmas, sigmas * np.exp(c)

    def loss(vector):
        w, m, s = unpack(vector)
        terms = log_terms(x, w, m, s)
        totals = special.logsumexp(terms, axis=0)
        shares, z = np.exp(terms - totals), (x - np.c_[m]) / np.c_[s]
        gradient = [
            shares.sum(axis=1) - len(x) * w,
            (shares * z).sum(axis=1) * sigmas / s,
            (shares * (z * z - 1)).sum(axis=1),
        ]
        return -totals.sum(), -(gradient * errors).ravel()

    with np.errstate(all="ignore"):
        found = optimize.minimize(loss, np.zeros(3 * len(means)), jac=True, options={"gtol": 1e-5})
    return unpack(found.x)


def best_without_spikes(x, k, seed=0, starts=60, steps=400):
    """The highest log-likelihood at which EM settles from random starts, spikes aside.

    A spike is a component of under 5 values, or under 5% of the data's standard deviation.
    """
    generator = np.random.default_rng(seed)
    means = np.array([generator.choice(x, k, replace=False) for _ in range(starts)])[..., None]
    sigmas = x.std() * np.exp(generator.uniform(-2.5, 0.3, means.shape))
    counts, before, best = np.full(means.shape, len(x) / k), np.full(starts, -np.inf), -np.inf
    with np.errstate(all="ignore"):
        for _ in range(steps):
            terms = counts / len(x) * np.exp(-(((x - means) / sigmas) ** 2) / 2) / sigmas
            totals = terms.sum(axis=1, keepdims=True)
            logliks = np.log(totals / np.sqrt(2 * np.pi)).sum(axis=(1, 2))
            is_sound = ((counts >= 5) & (sigmas >= 0.05 * x.std())).all(axis=(1, 2))
            best = logliks[is_sound & (logliks - before < 1e-4)].max(initial=best)
            is_rising = logliks - before >= 1e-4
            shares, before = (terms / totals)[is_rising], logliks[is_rising]
            if not before.size:
                break
            counts = shares.sum(axis=2, keepdims=True)
            means = shares @ x[:, None] / counts
            sigmas = np.sqrt((shares * (x - means) ** 2).sum(axis=2, keepdims=True) / counts)
    return best


def peaks_on_scatter(generator, n=80):
    """Two narrow peaks on a wide one, as ages of mineral grains often are."""
    counts = np.rint(np.array([15, 48, 17]) * n / 80).astype(int)
    return np.concatenate(
        [*map(generator.normal, (620, 1050, 1250), (60, 120, 650), counts, strict=True)]
    )


def errors_apart(fit, weights, means, sigmas):
    """The largest difference between a fit and other estimates, in the fit's standard errors."""
    order = np.argsort(means)
    gaps = np.abs(fit.mixture.parameters - np.c_[weights, means, sigmas][order])
    errors = np.c_[fit.stderr.weights, fit.stderr.means, fit.stderr.sigmas]
    return (gaps[errors > 0] / errors[errors > 0]).max()
