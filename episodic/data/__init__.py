"""What a table holds: typed columns, and the ones worth learning from."""
