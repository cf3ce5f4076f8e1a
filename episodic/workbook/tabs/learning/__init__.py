"""The layer tabs of a learning workbook, and their training logs."""
