"""The Predict tab, and the cells for its intervals and novelty scores."""
