"""The model as a workbook: planned, written, read back and recalculated."""
