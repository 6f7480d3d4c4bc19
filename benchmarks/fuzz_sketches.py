"""Feed the sketch reader damaged files. Arguments: a seed, then how many (100,000 if left out)."""

import sys
import tempfile
import warnings
from pathlib import Path

from benchmarks import report
from tests.data.fuzzing import fuzz


def main(fuzz=fuzz):
    seed = report.seed_of_run()
    count = int(float(sys.argv[2])) if len(sys.argv) > 2 else 100_000
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="error"):
        outcomes = fuzz(Path(folder), count, seed)
    report.header(f"{count:,} files", "Damage", "Read rightly", "Refused")
    for damage in sorted({damage for damage, _ in outcomes}):
        report.row(damage, outcomes[damage, "read"], outcomes[damage, "refused"])


if __name__ == "__main__":
    main()
