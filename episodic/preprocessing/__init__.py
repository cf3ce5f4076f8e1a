"""Feature encoders and target transforms."""
