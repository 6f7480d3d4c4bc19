"""Is the planned n the n that is needed? Checked by fitting real samples of sizes around it."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

import pcfmix as pm
from benchmarks import peers, report

RUNS = 2000
FACTORS = np.array([0.6, 0.8, 1.0, 1.25, 1.6])
UNIFORM = {"sigma": 1.0, "weights": "equal"}
ASSERTED = {"family": "gaussian"}
JOBS = [  # mixture, precision (None to resolve), model, parameters
    (pm.Mixture([0, 6]), 0.1, {}, "means"),
    (pm.Mixture([0, 3], 1, [0.8, 0.2]), 0.3, {}, "means"),
    (pm.Mixture([0, 2], 1, [0.3, 0.7]), 0.3, {}, "means"),
    (pm.Mixture([0, 2], 1, [0.3, 0.7]), 0.1, {"sigma": "shared"}, "all"),
    (pm.Mixture([0, 1]), 0.3, {"sigma": 1.0}, "means"),
    (pm.Mixture([0, 3, 6]), 0.25, {}, "all"),
    (pm.Mixture([0, 3, 6, 9]), 0.3, {"sigma": "shared"}, "means"),
    (pm.Mixture([-1, 0, 1]), 0.1, UNIFORM, "means"),
    (pm.Mixture([-1, 0, 1]), 0.1, UNIFORM | {"method": "moments"}, "means"),
    (pm.Mixture([0, 2], 1, [0.3, 0.7]), 0.1, {"sigma": 1.0, "method": "moments"}, "means"),
    (pm.Mixture([0, 2], 1, [0.3, 0.7]), None, ASSERTED, "means"),
    (pm.Mixture([0, 1.5]), None, ASSERTED | {"sigma": "shared"}, "means"),
    (pm.Mixture([0, 2.5, 5]), None, ASSERTED, "means"),
    (pm.Mixture([0, 0.5]), None, UNIFORM, "means"),
]


def success_rate(truth, precision, model, of, n, generator):
    successes = 0
    for _ in range(RUNS):
        fit = pm.fit(truth.sample(n, generator), truth.k, **model)
        errors = np.abs(fit.mixture.parameters - truth.parameters)[
            :, 1 if of == "means" else slice(3)
        ]
        successes += fit.resolved.all() if precision is None else errors.max() <= precision
    return successes / RUNS


def need(job, planned, seed):
    """The success rate at the planned n, and the n at which a smooth curve reaches 95%."""
    generator = np.random.default_rng(seed)
    rates = np.array([success_rate(*job, round(planned * f), generator) for f in FACTORS])
    failures = 1 - rates + 0.5 / RUNS
    # The log of the failure rate is nearly straight in n, and its noise is that of a count.
    slope, intercept = np.polyfit(FACTORS, np.log(failures), 1, w=np.sqrt(failures))
    return rates[FACTORS == 1][0], planned * (np.log(0.05) - intercept) / slope


def main():
    seeds = np.random.SeedSequence(report.seed_of_run()).spawn(len(JOBS))

    def plan(truth, precision, model, of):
        return pm.plan(truth, precision, of=of, **model)

    for job in (JOBS[0], JOBS[8], JOBS[10]):
        plan(*job)  # load the kernels
    plans = [peers.timed(lambda job=job: plan(*job)) for job in JOBS]
    report.header(
        "Plans for 95%",
        "Means",
        "Model",
        "Goal",
        "Planned n",
        "By",
        "Seconds",
        "Success there",
        "Planned / needed",
    )
    with ProcessPoolExecutor() as pool:
        needs = pool.map(need, JOBS, [made.n for _, made in plans], seeds)
        for (truth, precision, model, of), (seconds, made), (rate, needed) in zip(
            JOBS, plans, needs, strict=True
        ):
            report.row(
                report.describe(truth),
                ", ".join(f"{name} {value}" for name, value in model.items()) or "free",
                f"{of} within {precision}" if precision else "resolve",
                *(
                    f"{made.n:,}",
                    made.basis,
                    f"{seconds:.2f}",
                    f"{rate:.1%}",
                    f"{made.n / needed:.2f}",
                ),
            )


if __name__ == "__main__":
    main()
