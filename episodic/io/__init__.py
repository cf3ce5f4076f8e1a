"""Reading of files and DataFrames, and atomic writing of files."""
