"""Splitters, backtests, baselines and metrics."""
