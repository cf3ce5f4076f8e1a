"""Detection of a table's dialect, header, boundaries and summary rows."""
