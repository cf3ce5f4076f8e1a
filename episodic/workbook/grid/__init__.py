"""Cells, styles and charts, and the files that hold them."""
