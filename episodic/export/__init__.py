"""A model as one scoring graph, rendered as a single sheet, a LAMBDA or a SQL query."""
