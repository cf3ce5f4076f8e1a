"""Set up .venv, and run the tests. Arguments go to pytest: `-m ""` includes the slow tests."""

import os
import sys

from environment import install_environment, run_module

install_environment(".[test]")
# pytest-xdist already runs one worker per core.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"
parallel_options = ["--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
run_module("pytest", "--quiet", "-m", "not slow", *parallel_options, *sys.argv[1:])
