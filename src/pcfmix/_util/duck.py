"""DuckDB, set up to use local files and nothing else. It is slow to import, so import it lazily."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb

from pcfmix._util.errors import InputError
from pcfmix._util.threads import thread_count

Engine = duckdb.DuckDBPyConnection
_MOST_THREADS = 4  # each holds buffers of its own; chosen by hand


@contextmanager
def connect(failure: str) -> Iterator[Engine]:
    """Yield a connection. Its errors become an InputError that begins with `failure`."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
        "threads": min(thread_count(), _MOST_THREADS),
    }
    try:
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")  # it would print to stdout
            connection.execute("SET disable_parquet_prefetching = true")  # of whole row groups
            connection.execute("SET enable_external_file_cache = false")  # files are read once
            yield connection
    except duckdb.Error as error:
        cause = str(error).strip().splitlines()[0]
        # The system's own words, as for a full disk, are clearer than what surrounds them.
        words = (os.strerror(number) for number in errno.errorcode)
        cause = max((text for text in words if f'": {text}' in cause), key=len, default=cause)
        raise InputError(f"{failure}: {cause}") from None


def literal(value: str | Sequence[str]) -> str:
    """Text, or a list of it, in SQL, for the places that take no parameter."""
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return f"[{', '.join(map(literal, value))}]"


def quoted(name: str) -> str:
    """A column's name in SQL."""
    return '"' + name.replace('"', '""').replace("\0", "") + '"'
