"""Set up rakelight in `.venv` if that is not done yet, then run it or its checks.

python scripts/run.py demo     any rakelight command
python scripts/run.py test     ruff, mypy, import-linter and the tests; further arguments go to pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
TOOLS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def call(tool: str, *arguments: str, folder: Path | None = ROOT) -> None:
    if status := subprocess.call([TOOLS / tool, *arguments], cwd=folder):
        sys.exit(status)


def install(extras: str) -> None:
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{extras}-{project[:12]}"
    if not stamp.exists():
        print(f"Installing rakelight[{extras}] in {ENVIRONMENT}. This happens once.", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        call("python", "-m", "pip", "install", "--quiet", "--editable", f".[{extras}]")
        stamp.touch()


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this script runs before anything has checked
        sys.exit("rakelight needs Python 3.11 or newer.")
    if arguments[:1] != ["test"]:
        install("train,line")
        call("rakelight", *arguments, folder=None)
        return
    install("dev")
    call("ruff", "check", ".")
    call("ruff", "format", "--check", ".")
    call("mypy")
    call("lint-imports")
    call("pytest", *arguments[1:])


if __name__ == "__main__":
    main(sys.argv[1:])
