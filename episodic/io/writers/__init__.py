"""CSV and xlsx writers for a table with added columns."""
