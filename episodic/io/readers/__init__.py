"""Readers for delimited text, spreadsheets, Parquet and DataFrames."""
