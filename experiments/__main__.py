"""Regenerate the figures and tables of docs/paper.md: python -m experiments [NAME]..."""

import sys

from experiments import bounds, general, poisson, projection, stability, uniform
from experiments.report import publish

EXPERIMENTS = {
    "slopes": uniform.slopes,
    "triples": uniform.triples,
    "appendix": uniform.appendix,
    "poisson": poisson.predictors,
    "bounds": bounds.against_the_need,
    "projection": projection.directions,
    "pair": general.pair,
    "variances": general.unequal_variances,
    "worst-case": general.worst_case,
    "conjecture": general.conjecture,
    "problem1": stability.problem1,
    "wilkinson": stability.wilkinson,
}


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in EXPERIMENTS]:
        sys.exit(f"No experiment is called {unknown[0]!r}. Choose from: {', '.join(EXPERIMENTS)}.")
    for name in names or EXPERIMENTS:
        print(f"Running {name} ...", file=sys.stderr, flush=True)
        axes, text = EXPERIMENTS[name]()
        publish(name, axes, text)
        print(text, end="\n\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
