"""Shapley values, permutation importance and response curves."""
