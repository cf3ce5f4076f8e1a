"""Rebuilding a model from the cells that a user sees."""
