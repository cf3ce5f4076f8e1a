"""Verifies a workbook of any format by recalculating it."""
