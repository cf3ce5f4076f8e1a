"""Expression trees for the model's arithmetic, and one renderer for each output language."""
