"""Markdown tables, and the seed of a run."""

import secrets
import sys


def seed_of_run():
    """The first command-line argument, or a fresh seed."""
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else secrets.randbelow(10**6)
    print(f"Seed {seed}")
    return seed


def header(title, *names):
    print(f"\n{title}\n")
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def times(ratio):
    return f"{ratio:,.{int(ratio < 10)}f}×"


def versus(ours, theirs):
    """Each is a time and a log-likelihood."""
    return f"{times(theirs[0] / ours[0])} ({theirs[1] - ours[1]:+z,.1f})"


def describe(mixture):
    def listed(values):
        return ", ".join(f"{value:.3g}" for value in values)

    extras = [
        f"{name} {listed(values)}"
        for name, values in (("weights", mixture.weights), ("sigmas", mixture.sigmas))
        if len(set(values)) > 1
    ]
    return "; ".join([listed(mixture.means), *extras])
