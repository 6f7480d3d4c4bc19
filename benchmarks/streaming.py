"""`pcfmix fit` on files larger than it may hold, against only reading them.

`python -m benchmarks.streaming [VALUES] [FORMAT...]`. One file of up to 5e7 values is written for
each format and linked under many names, so reads come from the page cache, which is the hardest
baseline to match. Each figure is from a new process, start-up included. It runs on Linux.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import report

_FILE_VALUES = 50_000_000
_WRITE = """
import sys, numpy as np, pcfmix
from pcfmix._util.table_file import write_table
x = pcfmix.Mixture([0, 3], [1, 0.5], [0.7, 0.3]).sample(int(sys.argv[2]), 0)
np.save(sys.argv[1], x) if sys.argv[1].endswith("npy") else write_table(sys.argv[1], {"x": x})
"""
# The quickest way that the libraries offer to see every value, and nothing else.
_DUCKDB = (
    "import sys, duckdb; duckdb.sql(f'SELECT sum(x) FROM read_{}({{sys.argv[1:]}})').fetchall()"
)
_LIBRARY = {
    "npy": """
import sys, numpy as np
for path in sys.argv[1:]:
    np.load(path).sum()
""",
    "parquet": _DUCKDB.format("parquet"),
    "csv": _DUCKDB.format("csv"),
}
_OUR_READER = """
import sys
from pathlib import Path
from pcfmix.files.formats import opened
from pcfmix.files.table import Choice
for path in sys.argv[1:]:
    with opened(Path(path), Choice()) as table:
        for chunk in table.chunks([0], None):
            chunk.columns[0].sum()
"""


def measure(*arguments):
    """Seconds, peak megabytes, and what was printed."""
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {command[:5]}")
    return time.perf_counter() - began, usage.ru_maxrss / 1000, printed


def main():
    asked = float(sys.argv[1]) if len(sys.argv) > 1 else 1e9
    files = math.ceil(asked / _FILE_VALUES)
    each = int(asked / files)
    names = ("Format", "Memory", "Fit", "Library's read", "Ratio", "Our read", "Ratio")
    report.header(f"A fit of {files * each:,} values, in seconds", *names)
    for kind in sys.argv[2:] or _LIBRARY:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder) / f"{number}.{kind}" for number in range(files)]
            measure("-c", _WRITE, paths[0], each)
            for path in paths[1:]:
                path.hardlink_to(paths[0])
            fit = ("-m", "pcfmix", "fit", "-k", "2", "--json")
            measure(*fit, paths[0])  # compiles, and fills the page cache
            seconds, megabytes, printed = measure(*fit, *paths)
            if json.loads(printed)["n"] != files * each:
                sys.exit("Some values were lost")
            reads = [measure("-c", code, *paths)[0] for code in (_LIBRARY[kind], _OUR_READER)]
        cells = [cell for read in reads for cell in (f"{read:.1f}", f"{seconds / read:.2f}")]
        report.row(kind, f"{megabytes:.0f} MB", f"{seconds:.1f}", *cells)


if __name__ == "__main__":
    main()
