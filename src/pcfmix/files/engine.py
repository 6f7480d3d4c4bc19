"""DuckDB, set up to read one local file and nothing else."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from pcfmix.base.errors import InputError

_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


@contextmanager
def connect(path: Path) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    """Yield a connection and the path as DuckDB must be given it. Its errors become ours."""
    try:
        with duckdb.connect(config=_CONFIG) as connection:
            connection.execute("SET enable_progress_bar = false")  # it would print to stdout
            yield connection, glob.escape(str(path.absolute()))
    except duckdb.Error as error:
        # What follows the first lines is advice on DuckDB's own options.
        cause = str(error).partition("Possible")[0].strip().splitlines()[:3]
        raise InputError(f"cannot read {path}: {'; '.join(filter(None, cause))}") from None
