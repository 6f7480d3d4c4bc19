"""Peak memory beyond the input, and the cost of starting. Each is measured in a new process.

Memory is read from /proc, so this runs on Linux.
"""

import os
import subprocess
import sys
import tempfile

from benchmarks import peers, report

_MEMORY = """
import re, sys, timeit, numpy as np, pcfmix
from pathlib import Path
def megabytes(field):
    return int(re.search(field + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) / 1000
x = np.random.default_rng(0).standard_normal(10**8, dtype=sys.argv[1])
x[::3] += 3
pcfmix.fit(x[:10**6], 2)
Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
before = megabytes("VmRSS")
jobs = lambda: pcfmix.fit(x, 2), x.sum
runs = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(5)]
print(megabytes("VmHWM") - before, *np.median(runs, axis=0))
"""


def seconds_for(*arguments, **environment):
    def run():
        command = [sys.executable, *arguments]
        subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)

    return peers.timed(run)[0]


def main():
    report.header("A fit of 100,000,000 values", "Type", "Extra memory", "Time", "`x.sum()`")
    for dtype in ("float64", "float32"):
        printed = subprocess.check_output([sys.executable, "-c", _MEMORY, dtype], text=True)
        extra, fit, total = map(float, printed.split())
        report.row(dtype, f"{extra:.1f} MB", f"{1e3 * fit:.0f} ms", f"{1e3 * total:.0f} ms")

    report.header("Starting", "Command", "Seconds")
    example = ("-m", "pcfmix", "fit", "examples/simulated_lengths.csv", "-k", "3")
    with tempfile.TemporaryDirectory() as cache:
        report.row(
            "`pcfmix fit`, first run ever", f"{seconds_for(*example, NUMBA_CACHE_DIR=cache):.1f}"
        )
        for name, arguments in (
            ("`pcfmix fit`, later runs", example),
            ("`pcfmix --help`", ("-m", "pcfmix", "--help")),
            ("`import sklearn.mixture`", ("-c", "import sklearn.mixture")),
        ):
            best = min(seconds_for(*arguments, NUMBA_CACHE_DIR=cache) for _ in range(5))
            report.row(name, f"{best:.2f}")


if __name__ == "__main__":
    main()
