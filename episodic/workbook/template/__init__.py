"""A workbook that fits itself to pasted data, and the same fit in NumPy."""
