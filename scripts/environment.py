"""The project's own virtual environment, made with nothing but Python."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV_DIRECTORY = ROOT / ".venv"
PYTHON = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run_module(*arguments: str) -> None:
    """Run a module in the environment, and stop if it fails."""
    if status := subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT).returncode:
        sys.exit(status)


def install_environment(requirement: str) -> None:
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit("episodic needs Python 3.14 or later.")
    if not PYTHON.exists():
        venv.create(VENV_DIRECTORY, with_pip=True)
    print(f"Installing into {VENV_DIRECTORY}", flush=True)
    run_module(
        "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement
    )
