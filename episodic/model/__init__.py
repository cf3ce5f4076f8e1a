"""The steps joined up: from a dataset and settings to a fitted model."""
