"""Set up .venv, and write option-prices.xlsx. Arguments go to `episodic demo`."""

import sys

from environment import install_environment, run_module

install_environment(".")
run_module("episodic", "demo", "option-prices", *sys.argv[1:])
