"""Save known values in random ways, damage some files, and check what the reader makes of them.

`python -m benchmarks.fuzz_tables [SEED] [COUNT]`. A sound file must give its values or an
InputError. One with a spoilt cell must give an InputError, or quote that cell as skipped. One with
random bytes changed, be it text, NPY, Parquet or a workbook, must not crash.
"""

import gzip
import io
import math
import random
import sys
import tempfile
import traceback
import zipfile
from collections import Counter
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import duckdb
import numpy as np
import openpyxl
import polars as pl

from benchmarks import report
from pcfmix import InputError
from pcfmix._util import duck
from pcfmix.files import lines, text
from pcfmix.files.read import Watcher, read
from pcfmix.files.table import Choice

WORDS = ["a", "Adélie", "two words", 'a "b"', "x,y", "p;q", "A1", "2024-01-02", "u_v", "N", "a\nb"]
SPOILT = ["3O", "~0.1", "1_0", "about 3.6", "#DIV/0!", "n.d.", "?", "+-1", "12 mm", "1e", "error"]
TITLES = ["Run 7, 12 März", "# made by hand", "Exported:{}2024-01-02", "Samples:{}4", "", "```"]
FOOTERS = ["Source: the lab", "", "# end", "```"]
FORMATS = ["%r", "%.2f", "%.3f", "%g", "%.4e", "%d"]


class Description(Watcher):
    def finished(self, description):
        self.text = description


def make_table(rng, size):
    """Rows of cells under a header, the position of the values, and those values."""
    kinds = rng.sample(["id", "site", "other"], rng.randrange(4))
    at = rng.randint(0, len(kinds))
    kinds.insert(at, "mass")
    form, scale = rng.choice(FORMATS), 10 ** rng.uniform(-1, 4)
    words, gaps = rng.sample(WORDS, rng.randint(1, 3)), rng.choice([0, 0, 0.1])
    rows, values = [kinds], []
    for index in range(size):
        cell = form % (scale * rng.gauss(1, 1))
        values.append(float(cell))
        if index and rng.random() < gaps:
            cell = rng.choice(["NA", "nan", "#N/A", *[""] * ("id" in kinds)])
            values[-1] = math.nan
        cells = {"id": str(index), "site": rng.choice(words), "other": f"{rng.random():.2f}"}
        rows.append([cells.get(kind, cell) for kind in kinds])
    return rows, at, values


def save(rng, rows):
    """The bytes of the table in one of the ways that people save it."""
    header, separator = rows[0], rng.choice([",", ",", ";", "\t", "|", " ", "   ", ", "])
    is_comma = separator in ";\t" and rng.random() < 0.5
    quote_all = rng.random() < 0.15

    def written(cell, kind):
        cell = cell.replace(".", ",") if is_comma and kind in ("mass", "other") else cell
        is_unsafe = any(c in cell for c in separator[0] + '"\n') or (
            separator[0] == " " and not cell
        )
        return '"' + cell.replace('"', '""') + '"' if quote_all or is_unsafe else cell

    body = [separator.join(map(written, row, header, strict=True)) for row in rows]
    if rng.random() < 0.2:
        body[0] = body[0].upper()
    for extra in ("", "# a comment", separator * (len(header) - 1)):
        if rng.random() < 0.15:
            body.insert(rng.randint(1, len(body)), extra)
    if rng.random() < 0.1:
        body.insert(1, separator.join({"mass": "kDa"}.get(kind, "[-]") for kind in header))
    if header[0] != "mass" and rng.random() < 0.15:
        body.append(separator.join(["Total", *["12"] * (len(header) - 1)]))
    above = [line.format(separator) for line in rng.sample(TITLES, rng.choice([0, 0, 1, 2]))]
    body = above + body + rng.sample(FOOTERS, rng.choice([0, 0, 1]))
    whole = rng.choice(["\n", "\n", "\r\n", "\r"]).join(body) + rng.choice(["\n", ""])
    content = whole.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(content, mtime=0) if rng.random() < 0.1 else content


@cache
def binary_file(suffix):
    values, buffer = np.linspace(1, 9, 30), io.BytesIO()
    if suffix == ".npy":
        np.save(buffer, values.astype([("mass", "f8")]))
    elif suffix == ".parquet":
        pl.DataFrame({"mass": values}).write_parquet(buffer, compression="uncompressed")
    else:
        book = openpyxl.Workbook()
        for cell in ("mass", *values):
            book.active.append([cell])
        book.save(buffer)
    return buffer.getvalue()


def with_a_mutated_part(rng, workbook):
    """Damage that the checksums do not show."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook)) as whole, zipfile.ZipFile(out, "w") as copy:
        target = rng.choice([name for name in whole.namelist() if name.startswith("xl/")])
        for name in whole.namelist():
            part = whole.read(name)
            copy.writestr(name, mutate(rng, part) if name == target else part)
    return out.getvalue()


def mutate(rng, content):
    content = bytearray(content)
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(len(content) + 1)
        insert = rng.choice([b"", b'"', b"\n", b",", b"#", b"0", rng.randbytes(2)])
        content[at : at + rng.choice([0, 1, len(insert), len(insert), 8, 10**6])] = insert
    return bytes(content)


def run_case(seed, path):
    """The kind of file and its outcome, which is "wrong" if the reader failed."""
    rng = random.Random(seed)
    is_long = rng.random() < 0.05
    rows, at, values = make_table(rng, 600 if is_long else rng.randint(3, 40))
    kind, spoilt = rng.choice(["sound", "sound", "spoilt", "mutated"]), rng.choice(SPOILT)
    if kind == "spoilt":
        row = rng.randrange(len(values))
        rows[row + 1][at] = spoilt
        del values[row]
    content = save(rng, rows)
    if kind == "mutated" and rng.random() < 0.2:
        suffix = rng.choice([".npy", ".parquet", ".xlsx"])
        path, content = path.with_suffix(suffix), binary_file(suffix)
        if suffix == ".xlsx" and rng.random() < 0.7:
            content, kind = with_a_mutated_part(rng, content), "mutated within"
    path.unlink(missing_ok=True)  # emptying a file can wait for the disk
    path.write_bytes(mutate(rng, content) if kind == "mutated" else content)
    kind = kind.split()[0]
    is_named = len({"id", "other"} & {*rows[0]}) or rng.random() < 0.5
    description = Description()
    try:
        found = read([path], Choice(["mass"] * bool(is_named)), None, description).data
    except InputError:
        return kind, "refused"
    is_right = np.array_equal(found, values, equal_nan=True)
    if kind == "spoilt":
        is_right &= spoilt.replace(".", ",") in description.text.replace(".", ",")
    return kind, "read" if is_right or kind == "mutated" else "wrong"


@contextmanager
def shared(engine, failure):
    try:
        yield engine
    except duckdb.Error as error:
        raise InputError(f"{failure}: {error}") from None


def run(seed, count):
    """Outcomes by kind, and the seeds of the wrong ones."""
    outcomes, wrong = Counter(), []
    with (
        tempfile.TemporaryDirectory() as folder,
        # Small blocks, so that a small file goes the way of a large one.
        patch.multiple(text, _HEAD=1000, _BULK=1500),
        patch.multiple(lines, _BLOCK=3000, _TAIL=200),
        duck.connect("") as engine,  # one for all, since it takes longer to start than to parse
        patch.object(duck, "connect", partial(shared, engine)),
    ):
        for case in (f"{seed}-{index}" for index in range(count)):
            try:
                kind, outcome = run_case(case, Path(folder) / "table.csv")
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # a panic in Rust is no Exception
                error.add_note(f"in case {case}")
                traceback.print_exception(error)
                kind, outcome = "crashed", "wrong"
            outcomes[kind, outcome] += 1
            if outcome == "wrong":
                print(f"Wrong in case {case}", file=sys.stderr)
                wrong.append(case)
    return outcomes, wrong


def main():
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
    outcomes, wrong = run(report.seed_of_run(), count)
    report.header(f"{count:,} generated tables", "File", "Read", "Refused", "Wrong")
    for kind in ("sound", "spoilt", "mutated"):
        report.row(kind, *(outcomes[kind, outcome] for outcome in ("read", "refused", "wrong")))
    if wrong:
        sys.exit(f"Wrong in {len(wrong):,} cases")


if __name__ == "__main__":
    main()
