"""Set up a private environment in .venv, then run one task.

python3 run.py example | test [PYTEST OPTIONS] | lint | benchmark NAME | experiments [NAME]...
python3 run.py installed                            the example, from a wheel and from a git URL
python3 run.py test-lowest [PYTEST OPTIONS]         with the lowest declared dependencies
python3 run.py test-with PYTHON [PYTEST OPTIONS]    under another interpreter
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROJECT = ROOT / "pyproject.toml"
EXAMPLE = "examples/simulated_lengths.csv"


def call(*command: str | Path, cwd: Path = ROOT) -> None:
    if status := subprocess.call(command, cwd=cwd):
        sys.exit(status)


@dataclass
class Environment:
    folder: Path
    python: str = sys.executable

    @property
    def programs(self) -> Path:
        return self.folder / ("Scripts" if os.name == "nt" else "bin")

    def run(self, program: str, *arguments: str | Path, cwd: Path = ROOT) -> None:
        call(self.programs / program, *arguments, cwd=cwd)

    def pip(self, action: str, *arguments: str | Path) -> None:
        if not any(self.programs.glob("pip*")):
            call(self.python, "-m", "venv", self.folder)
        self.run("python", "-m", "pip", action, "--quiet", *arguments)

    def install(self, extra: str = "", pins: tuple[str, ...] = ()) -> None:
        """Install pcfmix with one extra, unless that was done for this pyproject.toml."""
        receipt = self.folder / f"installed-{extra}-{digest(PROJECT.read_bytes())}"
        if receipt.exists():
            return
        print(f"Installing into {self.folder} ...", file=sys.stderr)
        self.pip("install", "--editable", f".[{extra}]" if extra else ".", *pins)
        receipt.touch()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def lowest_versions() -> tuple[str, ...]:
    """Every lower limit among the dependencies and extras, as an exact version."""
    import tomllib  # not at the top, since an old Python must reach the message in `main`

    project = tomllib.loads(PROJECT.read_text("utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    limits = (re.match(r"(.+)>=([\d.]+)", line) for group in groups for line in group)
    return tuple(f"{limit[1]}=={limit[2]}" for limit in limits if limit)


def test_apart(environment: Environment, options: list[str], pins: tuple[str, ...] = ()) -> None:
    environment.install("test", pins)
    # Another numba would overwrite the kernels that are cached in the checkout.
    os.environ["NUMBA_CACHE_DIR"] = str(environment.folder / "kernels")
    # Old libraries warn of each other, which is no fault of ours.
    quiet = (
        ["-W", "ignore::DeprecationWarning", "-W", "ignore::pytest.PytestRemovedIn10Warning"]
        if pins
        else []
    )
    environment.run("python", "-m", "pytest", *quiet, *options)


def check_installed() -> None:
    """Run the example as a user would: outside the checkout, and with no extras."""
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment = Environment(folder / "environment")
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")  # to outlast the first install
        example = shutil.copy(ROOT / EXAMPLE, folder)
        environment.pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        for source in (*folder.glob("*.whl"), f"git+{ROOT.as_uri()}"):
            print(f"Installing {source} ...", file=sys.stderr)
            environment.pip("install", source)
            environment.run("pcfmix", "fit", example, "-k", "3", cwd=folder)
            environment.pip("uninstall", "--yes", "pcfmix")


def main() -> None:
    if sys.version_info < (3, 15):  # noqa: UP036 (this script runs before pip can check)
        sys.exit("pcfmix needs Python 3.15 or later.")
    task, *options = sys.argv[1:] or [""]
    usual = Environment(ROOT / ".venv")
    if task == "example":
        usual.install()
        usual.run("pcfmix", "fit", EXAMPLE, "-k", "3", *options)
    elif task == "test":
        usual.install("test")
        usual.run("python", "-m", "pytest", *options)
    elif task == "lint":
        usual.install("lint")
        usual.run("ruff", "check", ".")
        usual.run("ruff", "format", "--check", ".")
        usual.run("mypy")
        usual.run("lint-imports")
    elif task == "benchmark" and options:
        usual.install("benchmark")
        usual.run("python", "-m", f"benchmarks.{options[0]}", *options[1:])
    elif task == "experiments":
        usual.install()
        usual.run("python", "-m", "experiments", *options)
    elif task == "installed":
        check_installed()
    elif task == "test-lowest":
        test_apart(Environment(usual.folder / "lowest"), options, lowest_versions())
    elif task == "test-with" and options:
        python = shutil.which(options[0]) or sys.exit(f"There is no program {options[0]}.")
        python = os.path.abspath(python)
        test_apart(Environment(usual.folder / digest(os.fsencode(python)), python), options[1:])
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
