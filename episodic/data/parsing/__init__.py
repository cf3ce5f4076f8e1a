"""Parsers for numbers, dates and missing values."""
