"""Set up a private environment in .venv, then run the example, the tests or a benchmark.

python3 run.py example | test [PYTEST OPTIONS] | lint | benchmark NAME | experiments [NAME]...
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def run(program: str, *arguments: str) -> None:
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install(extra: str = "") -> None:
    """Install pcfmix with one extra, unless that was done for this pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    receipt = ENVIRONMENT / f"installed-{extra}-{digest}"
    if receipt.exists():
        return
    print(f"Installing into {ENVIRONMENT} ...", file=sys.stderr)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]" if extra else ".")
    receipt.touch()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before pip can check)
        sys.exit("pcfmix needs Python 3.11 or later.")
    task, *options = sys.argv[1:] or [""]
    if task == "example":
        install()
        run("pcfmix", "fit", "examples/simulated_lengths.csv", "-k", "3", *options)
    elif task == "test":
        install("test")
        run("python", "-m", "pytest", *options)
    elif task == "lint":
        install("lint")
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("lint-imports")
    elif task == "benchmark" and options:
        install("benchmark")
        run("python", "-m", f"benchmarks.{options[0]}", *options[1:])
    elif task == "experiments":
        install()
        run("python", "-m", "experiments", *options)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
